# Equalizes every subject's volume. data/cohort/sub-01/ct.nii.gz gives results/cohort/sub-01/ct.h5.
input:
  files: data/cohort/*/ct.nii.gz
pipeline:
  - equalize: {bins: 256}
output:
  directory: results/cohort
  compression: gzip
  merged: cohort.h5
