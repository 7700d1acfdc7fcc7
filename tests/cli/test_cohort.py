"""jobs/cohort_training.yaml, on a training set and then on a test set."""

import re
import shlex

import nibabel
import numpy as np
from cohort_reference import counted, oblique, onto_standard, reoriented, resampled, standard_of, standardized
from harness import ROOT, random_array, tomobatch
from numpy.testing import assert_allclose

SUBJECTS = {
    "train": {"01": ("RAS", [1.13, 0.91, 1.37]), "02": ("LPS", [0.83, 0.83, 2.11]), "03": ("SAL", [1.21, 1.21, 1.21])},
    "test": {"04": ("PIL", [0.71, 1.43, 1.09]), "05": ("LAS", [1.31, 0.93, 0.93])},
}


def name_of(subject, kind="T1w"):
    return f"sub-{subject}/anat/sub-{subject}_{kind}.nii.gz"


def lay_out_study(work):
    """Returns each subject's volume, mask and affine on the new grid."""
    prepared = {}
    for group, subjects in SUBJECTS.items():
        for subject, (codes, spacing) in subjects.items():
            seed, affine = int(subject), oblique(spacing)
            volume = (300 * seed * random_array(14, 12, 8 + seed, seed=seed) ** (seed / 2)).astype(np.int16)
            mask = (random_array(*volume.shape, seed=seed + 10) > 0.4).astype(np.uint8)
            work.save(f"data/study/{group}/{name_of(subject)}", *reoriented(volume, affine, codes))
            work.save(f"data/study/{group}/{name_of(subject, 'mask')}", *reoriented(mask, affine, "LIA"))
            values, new_affine = resampled(volume, affine, 1)
            prepared[subject] = values, resampled(mask, affine, 1, order=0)[0], new_affine
    work.job_file.write_text((ROOT / "jobs/cohort_training.yaml").read_text())
    return prepared


def test_the_test_set_gets_the_map_of_the_training_set(both):
    prepared = lay_out_study(both)
    both.run()
    command = re.search(r"tomobatch run \S+ (.*)\\\n#(.*)", both.job_file.read_text())
    both.run(*shlex.split(command[1] + command[2]))

    standard = standard_of(counted(*prepared[subject][:2]) for subject in SUBJECTS["train"])
    for group, directory in [("train", "cohort_training"), ("test", "cohort_test")]:
        for subject in SUBJECTS[group]:
            volume, mask, affine = prepared[subject]
            mapped = onto_standard(volume, counted(volume, mask), standard)
            made = nibabel.load(both.folder / "results" / directory / name_of(subject))
            assert_allclose(made.get_fdata(), standardized(mapped, counted(mapped, mask)), atol=1e-4)
            assert_allclose(made.affine, affine, atol=1e-4)


def test_neither_ranks_nor_slabs_change_a_byte_and_a_new_mask_changes_all(work):
    lay_out_study(work)

    def exported(directory):
        return [nibabel.load(work.folder / directory / name_of(n)).get_fdata().tobytes() for n in SUBJECTS["train"]]

    work.run(into="whole")
    work.run("--set", "resources.slab_slices=5", into="split", ranks=3)
    before = exported("whole")
    assert exported("split") == before

    path = work.folder / "data/study/train" / name_of("02", "mask")
    mask = nibabel.load(path)
    work.save(path, 1 - np.asarray(mask.dataobj), mask.affine)
    work.run("--overwrite", into="whole")
    assert all(new != old for new, old in zip(exported("whole"), before, strict=True))


def test_a_subject_without_its_mask_fails_alone_and_has_no_share_in_the_map(work):
    prepared = lay_out_study(work)
    (work.folder / "data/study/train" / name_of("02", "mask")).unlink()
    assert "sub-02_mask.nii.gz" in tomobatch("check", work.job_file, status=None)
    assert "2 of 3 items done" in work.run(status=1, into="out")
    expected = standard_of(counted(*prepared[subject][:2]) for subject in ["01", "03"])
    assert_allclose(work.data("sub-01/anat/sub-01_T1w", dataset="equalize/standard"), expected, atol=1e-4)
