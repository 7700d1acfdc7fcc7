# Few views or little dose: total variation, with a weight that it chooses itself. results.csv has that weight, and the
# report plots how it was found. For a smoother or a sharper image, give it twice or half that weight.
input:
  files: data/scan/projections.nii.gz
geometry:
  angles: {file: data/scan/angles.txt}
pipeline:
  - normalize: {flats: data/scan/flats.nii.gz, darks: data/scan/darks.nii.gz}
  - minus_log
  - tv
  - preview
output:
  directory: results/poor_scan
