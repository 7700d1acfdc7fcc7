# A night at a beamline: each sample's folder has its own flats and darks, and a spreadsheet has the centres.
# Out come 16-bit TIFF slices, and results.csv and the report, in which a bad scan stands out by its residual.
input:
  series: data/night/*/proj_*.tif
  table: data/night/centres.csv  # item,geometry.center with rows such as sample-01/proj,1021.5
geometry:
  angles: {start: 0, stop: 180}
  center: auto  # where the cell is blank
pipeline:
  - normalize: {flats: "{dir}/flat_*.tif", darks: "{dir}/dark_*.tif"}
  - minus_log
  - sirt: {iterations: 10, subsets: 10, momentum: true, min: 0}
  - export: {file: "{1}/slices/slice_????.tif", dtype: uint16}
output:
  directory: results/beamline_night
  data: false
