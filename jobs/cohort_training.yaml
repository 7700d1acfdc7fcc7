# Prepares MR volumes of mixed orientations and spacings for a network, each with its own brain mask, and writes the
# same tree as NIfTI. The test set then gets the training set's map, from the result of any of its items:
#
#   tomobatch run cohort_training.yaml --set 'input.files=data/study/test/sub-*/anat/*_T1w.nii.gz' \
#     --set equalize.map=results/cohort_training/sub-01/anat/sub-01_T1w.h5 --set output.directory=results/cohort_test
#
# For CT, put `window: {range: [-160, 240], to: [0, 1]}` in place of equalize and standardize.
input:
  files: data/study/train/sub-*/anat/*_T1w.nii.gz
pipeline:
  - reorient: {to: RAS}
  - resample: {spacing: 1}
  - equalize: {method: landmarks, mask: "{dir}/{2}_mask.nii.gz"}
  - standardize: {mask: "{dir}/{2}_mask.nii.gz"}
  - export: {file: "{item}.nii.gz"}
output:
  directory: results/cohort_training
  data: false
