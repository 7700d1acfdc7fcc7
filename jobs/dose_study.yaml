# A dose study: each CT volume in Hounsfield units is scanned and reconstructed in 24 ways, and scored against itself.
# results.csv has the scores, and the report plots them against each swept key.
input:
  files: data/cohort/*/ct.nii.gz
geometry:
  angles: {start: 0, stop: 180}
pipeline:
  - hu_to_attenuation
  - save: {name: truth}
  - project
  - noise
  - sirt: {min: 0}
  - compare: {with: truth}
sweep:
  noise.photons: [1000, 10000, 100000, 1000000]
  geometry.angles.count: [30, 90, 180]
  sirt.iterations: [20, 100]
output:
  directory: results/dose_study
