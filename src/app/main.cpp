#include <CLI/CLI.hpp>
#include <iostream>

#include "app/commands.hpp"
#include "app/completion.hpp"
#include "core/log.hpp"
#include "files/interrupt.hpp"
#include "mpi/host.hpp"

namespace tomobatch {
namespace {

const CLI::IsMember kDevices({"auto", "cpu", "gpu"});

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "tomobatch " TOMOBATCH_VERSION);
    app_.add_flag_callback(
        "--mpi-type", [] { throw CLI::CallForVersion(slurm_mpi_type(), 0); },
        "Prints what srun's --mpi must be for the MPI library of this build");
    app_.require_subcommand(0, 1);
    add_job_commands();
    add_file_commands();
    add_bench();
  }

  ExitStatus run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0) throw JobError(std::string(error.what()) + ". See 'tomobatch --help'");
      app_.exit(error);
      return ExitStatus::done;
    }
    if (!app_.get_subcommands().empty()) return status_;
    std::cerr << app_.help();
    return ExitStatus::invalid;
  }

 private:
  CLI::App* add_job_command(const std::string& name, const std::string& description) {
    CLI::App* command = app_.add_subcommand(name, description);
    command->add_option("JOB", job_.source.file, "The job, a YAML file")->required();
    command->add_option("--device", job_.source.device, "In place of resources.device")->check(kDevices);
    command->add_option("--set", job_.source.overrides, "Changes a key, such as sirt.iterations=50")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    command->add_option("--config", job_.source.site, "A site profile")->type_name("SITE.yaml");
    command->add_flag("--overwrite", job_.overwrite, "Replaces results whose job or input has changed");
    return command;
  }

  void add_job_commands() {
    add_job_command("run", "Runs or resumes a job, alone or under mpirun or srun")->callback([&] {
      status_ = run_command(job_);
    });

    CLI::App* check =
        add_job_command("check", "Checks a job and its inputs' headers and prints the plan; writes nothing");
    check->add_option("--ranks", ranks_, "Plans for this many ranks")->check(CLI::Range(1, 1 << 20));
    check->callback([&] { status_ = check_command(job_, ranks_.value_or(1)); });

    CLI::App* launch = add_job_command("launch", "Runs a job under mpirun, with one rank for each GPU of this machine");
    launch->add_option("--ranks", ranks_, "In place of the number of GPUs")->check(CLI::Range(1, 1 << 20));
    launch->add_flag("--print", submit_.print, "Shows the command and runs nothing");
    launch->callback([&] { status_ = launch_command(job_, ranks_, submit_.print); });

    CLI::App* submit =
        add_job_command("submit", "Checks a job and submits it to Slurm; it requeues itself at the time limit");
    submit->add_option("--nodes", submit_.nodes, "Nodes to ask for")->check(CLI::Range(1, 100'000));
    submit->add_option("--gpus-per-node", submit_.gpus_per_node, "Each gets a rank; 0 gives one CPU rank a node")
        ->check(CLI::Range(0, 1024));
    submit->add_option("--time", submit_.time, "The limit for each start, such as 04:00:00");
    submit->add_flag("--print", submit_.print, "Shows the batch script and submits nothing");
    submit->callback([&] { status_ = submit_command(job_, submit_); });
  }

  void add_file_commands() {
    CLI::App* info = app_.add_subcommand("info", "Describes an input, a result or an index");
    info->add_option("FILE", path_)->required();
    info->add_option("--at", at_, "Prints the components of this voxel")
        ->type_name("I,J,K")
        ->delimiter(',')
        ->expected(2, 3)
        ->allow_extra_args(false)
        ->check(CLI::NonNegativeNumber);
    info->callback([&] { info_command(path_, at_); });

    CLI::App* exporter = app_.add_subcommand("export", "Writes a result as NIfTI, TIFF or PNG");
    exporter->add_option("RESULT", path_)->required();
    exporter->add_option("OUT", target_, "x.nii, x.nii.gz, x.tif, slice_???.tif or slice_???.png")->required();
    exporter->add_option("--dataset", export_.dataset, "Or a saved one, or ITEM/data of a merged file")
        ->capture_default_str();
    exporter->add_option("--dtype", export_.dtype, "Integers span the range, rounded and clamped")
        ->check(CLI::IsMember(ImageFile::dtype_names()))
        ->capture_default_str();
    exporter->add_option("--range", export_.range, "From the least to the greatest value if absent")
        ->type_name("LOW,HIGH");
    exporter->callback([&] { export_command(path_, target_, export_); });

    CLI::App* stages = app_.add_subcommand("stages", "Lists the stages with their parameters");
    stages->add_option("NAME", stage_, "Only this stage");
    stages->add_flag("--markdown", markdown_, "Prints the tables of all keys of a job and a site profile");
    stages->add_flag("--schema", schema_, "Prints the JSON Schema of a job, for editors");
    stages->callback([&] { schema_ ? print_schema() : stages_command(stage_, markdown_); });

    app_.add_subcommand("completion", "Prints the completion script for bash")->callback([&] {
      std::cout << completion_script(app_);
    });

    CLI::App* phantom = app_.add_subcommand("phantom", "Writes a 3-D Shepp-Logan phantom, or its exact projections");
    phantom->add_option("OUT", path_, "A .nii or .nii.gz file")->required();
    phantom->add_option("--size", size_, "Voxels")
        ->type_name("X,Y,Z")
        ->delimiter(',')
        ->expected(3)
        ->required()
        ->check(CLI::Range(1, 32767));
    phantom->add_option("--angles", angles_, "Writes this many parallel projections over 180 degrees")
        ->check(CLI::Range(1, 32767));
    phantom->callback([&] { phantom_command(path_, size_, angles_); });
  }

  void add_bench() {
    CLI::App* bench =
        app_.add_subcommand("bench", "Times SIRT, or equalization, on data that is already on the device");
    bench->option_defaults()->always_capture_default();
    bench->add_option("--stage", bench_.stage)->check(CLI::IsMember({"sirt", "equalize", "adaptive", "exchange"}));
    bench->add_option("--beam", bench_.beam)->check(CLI::IsMember({"parallel", "fan", "cone"}));
    bench->add_option("--size", bench_.size, "Columns, and voxels a side")->check(CLI::Range(1, 32767));
    bench->add_option("--angles", bench_.angles)->check(CLI::Range(1, 32767));
    bench->add_option("--slices", bench_.slices)->check(CLI::Range(1, 1 << 20));
    bench->add_option("--center", bench_.center, "The column of the axis; the middle if absent");
    bench->add_option("--iterations", bench_.iterations)->check(CLI::Range(2, 100'000));
    bench->add_option("--subsets", bench_.subsets)->check(CLI::Range(1, 10000));
    bench->add_flag("--momentum", bench_.momentum);
    bench->add_flag("--masked", bench_.masked, "With bounds, and a volume and a sinogram mask for each slice");
    bench->add_option("--precision", bench_.precision)->check(CLI::IsMember({"mixed", "float32"}));
    bench->add_option("--device", bench_.device)->check(kDevices);
    bench->add_option("--threads", bench_.threads, "For the CPU; all that it may use if absent")
        ->check(CLI::Range(1, 4096));
    bench->add_flag("--json", bench_.json, "Prints one JSON object");
    bench->callback([&] { bench_command(bench_); });
  }

  CLI::App app_{"Batch tomography: reconstruction, simulation and histogram equalization, on GPUs or CPUs.",
                "tomobatch"};
  ExitStatus status_ = ExitStatus::done;
  JobOptions job_;
  SubmitOptions submit_;
  BenchOptions bench_;
  std::optional<int> ranks_;
  fs::path path_;
  fs::path target_;
  ExportOptions export_;
  std::vector<Index> at_;
  std::string stage_;
  bool markdown_ = false;
  bool schema_ = false;
  std::vector<Index> size_;
  Index angles_ = 0;
};

}  // namespace

ExitStatus report_exception() {
  try {
    throw;
  } catch (const Stopped&) {
    log::note("stopped on request; the same command resumes");
    return ExitStatus::stopped;
  } catch (const JobError& error) {
    log::error(error.what());
    return ExitStatus::invalid;
  } catch (const std::exception& error) {
    log::error(error.what());
    return ExitStatus::failed;
  }
}

}  // namespace tomobatch

int main(int argc, char** argv) {
  try {
    tomobatch::report_size_limits();
    return static_cast<int>(tomobatch::CommandLine().run(argc, argv));
  } catch (const std::exception&) {
    return static_cast<int>(tomobatch::report_exception());
  }
}
