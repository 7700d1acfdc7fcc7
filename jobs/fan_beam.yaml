# A laboratory scan of line integrals, in few passes. Lengths are in millimetres, so values are in 1/mm.
input:
  files: data/fan.nii.gz
geometry:
  beam: fan
  angles: {start: 0, stop: 360, include_stop: true}
  pixel_size: 0.2
  source_to_axis: 410.66
  source_to_detector: 553.74
pipeline:
  - sirt: {iterations: 10, subsets: 10, momentum: true, min: 0}
output:
  directory: results/fan_beam
