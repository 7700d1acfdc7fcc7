# From detector counts to an equalized volume. Copy this beside your data and set the paths and the centre.
input:
  files: data/scan/projections.nii.gz
  axes: [column, row, angle]
geometry:
  angles: {file: data/scan/angles.txt}
  center: 31.5
pipeline:
  - normalize: {flats: data/scan/flats.nii.gz, darks: data/scan/darks.nii.gz}
  - minus_log
  - sirt: {iterations: 100, min: 0}
  - equalize
output:
  directory: results/measured_scan
