#include "io/index_file.hpp"

#include <array>
#include <functional>
#include <set>

#include "files/interrupt.hpp"
#include "io/hdf5.hpp"
#include "io/hdf5_copy.hpp"
#include "io/result_file.hpp"

namespace tomobatch {
namespace {

using h5::Document;
using h5::Handle;

constexpr const char* kTable = "index";  // the one name that no item may have
constexpr const char* kFormat = "tomobatch-index";

struct StoredRow {
  const char* name;
  const char* status;
  double seconds;
  const char* error;
};

Handle row_type(const Document& file) {
  Handle type = file.own(H5Tcreate(H5T_COMPOUND, sizeof(StoredRow)));
  file.check(H5Tinsert(type, "name", offsetof(StoredRow, name), file.text_type()));
  file.check(H5Tinsert(type, "status", offsetof(StoredRow, status), file.text_type()));
  file.check(H5Tinsert(type, "seconds", offsetof(StoredRow, seconds), H5T_NATIVE_DOUBLE));
  file.check(H5Tinsert(type, "error", offsetof(StoredRow, error), file.text_type()));
  return type;
}

void write_table(const Document& file, std::span<const IndexRow> rows) {
  std::vector<StoredRow> stored;
  for (const IndexRow& row : rows)
    stored.push_back({row.name.c_str(), row.status.c_str(), row.seconds, row.error.c_str()});
  const Handle type = row_type(file);
  const Handle table = file.own(H5Dcreate2(file.root(), kTable, type, file.space(std::array<hsize_t, 1>{rows.size()}),
                                           H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  file.check(H5Dwrite(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored.data()));
  file.check(H5Dflush(table));
}

using AddItem = std::function<void(const Document& file, const std::string& result, const std::string& link)>;

void write_collection(const fs::path& path, std::span<const IndexRow> rows, const AddItem& add_item) {
  Document file(path, Document::Mode::create);
  file.set_text(file.root(), "format", kFormat);
  file.set(file.root(), "format_version", H5T_NATIVE_INT, &kFormatVersion);
  write_table(file, rows);
  // An item that is named like a folder of others keeps its extension, or they would land inside it.
  std::set<std::string> folders;
  for (const IndexRow& row : rows) {
    for (fs::path folder = fs::path(row.name).parent_path(); !folder.empty(); folder = folder.parent_path())
      folders.insert(folder);
  }
  for (const IndexRow& row : rows) {
    if (row.is_done()) add_item(file, row.name + ".h5", folders.contains(row.name) ? row.name + ".h5" : row.name);
  }
  file.close();
}

}  // namespace

void write_index(const fs::path& path, std::span<const IndexRow> rows) {
  write_collection(path, rows, [](const Document& file, const std::string& result, const std::string& link) {
    file.check(H5Lcreate_external(result.c_str(), "/", file.root(), link.c_str(), file.link_options(), H5P_DEFAULT));
  });
}

void write_merged(const fs::path& path, const fs::path& folder, std::span<const IndexRow> rows) {
  write_collection(path, rows, [&](const Document& file, const std::string& result, const std::string& link) {
    throw_if_stopped();
    h5::copy_result(Document(folder / result, Document::Mode::read), file, link);
  });
}

std::vector<IndexRow> read_index(const fs::path& path) {
  const Document file(path, Document::Mode::read);
  if (file.text(file.root(), "format") != kFormat) return {};
  const Handle table = file.own(H5Dopen2(file.root(), kTable, H5P_DEFAULT));
  const Handle space = file.own(H5Dget_space(table));
  const Handle type = row_type(file);
  std::vector<StoredRow> stored(file.check(H5Sget_simple_extent_npoints(space)));
  file.check(H5Dread(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored.data()));
  const auto text = [](const char* pointer) { return pointer != nullptr ? pointer : ""; };
  std::vector<IndexRow> rows;
  rows.reserve(stored.size());
  for (const StoredRow& row : stored) rows.push_back({text(row.name), text(row.status), row.seconds, text(row.error)});
  file.check(H5Dvlen_reclaim(type, space, H5P_DEFAULT, stored.data()));
  return rows;
}

}  // namespace tomobatch
