# A synchrotron scan with phase contrast, zingers and a drifting beam. Add `roll: auto` if a warning asks for it.
input:
  files: data/scan/projections.nii.gz
geometry:
  angles: {file: data/scan/angles.txt}
  center: auto
  pixel_size: 0.0016  # millimetres, as is the distance
pipeline:
  - remove_zingers
  - normalize: {flats: data/scan/flats.nii.gz, darks: data/scan/darks.nii.gz, average: median, air: 8}
  - paganin: {delta_beta: 500, energy_kev: 25, distance: 100}
  - minus_log
  - remove_rings
  - fbp
output:
  directory: results/phase_contrast
