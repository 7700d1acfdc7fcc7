"""Writes the fuzzer's first inputs, and the files that its jobs name, into the current folder."""

import re
from pathlib import Path

import nibabel
import numpy as np
import tifffile

for parser in ["job", "angles", "table", "image"]:
    Path(parser).mkdir(exist_ok=True)

values = np.arange(6 * 5 * 4, dtype=np.int16).reshape(6, 5, 4)
nibabel.Nifti1Image(np.ones((24, 20, 12), np.float32), np.eye(4)).to_filename("scan.nii")
np.savetxt("angles.txt", np.arange(12) * 15)
np.savetxt("vectors.txt", np.tile([0, -90, 0, 0, 90, 0, 1, 0, 0, 0, 0, 1], (12, 1)), "%d")

for job in (Path(__file__).resolve().parents[2] / "jobs").glob("*.yaml"):
    text = re.sub(r"data/\S*\.(nii(\.gz)?|tif)", "scan.nii", job.read_text())
    text = re.sub(r"data/\S*angles.txt", "angles.txt", text).replace("data/helix.txt", "vectors.txt")
    Path("job", job.name).write_text(text + "#--set resources.threads=2")
Path("job/anchors").write_text("input: &a {files: '$HOME/x'}\noutput: {<<: *a}\npipeline: [{bin: {factor: [1, 2, 3]}}]")

for number, text in enumerate(
    ["angle\n0\n1.5e1 # x\n", "0, 1, 2\r\n", "0,5;1,5", Path("vectors.txt").read_text() + " "]
):
    Path("angles", str(number)).write_text(text)

Path("table/commas").write_text('item,geometry.center,note\na,"1,000.5","5"" disc"\n# b\nb,auto\n')
Path("table/semicolons").write_bytes("\ufeffsep=;\r\n;Item;a.b;own\r\n;a;\u22121.234,5;1\u00a0000\r\n;;;\r\n".encode())
Path("table/tabs").write_text("item\ta.b\na\t1,250\nb\t0,5E-3\n")

nibabel.Nifti1Image(values, np.eye(4)).to_filename("image/one.nii")
nibabel.Nifti1Image(values.astype(np.complex64), np.eye(4)).to_filename("image/one.nii.gz")
nibabel.Nifti2Image(values.astype(">f8"), np.eye(4)).to_filename("image/two.nii")
for number, options in enumerate([{}, {"tile": (16, 16)}, {"compression": "zlib"}, {"imagej": True, "truncate": True}]):
    tifffile.imwrite(f"image/{number}.tif", values.T.astype(np.uint16), photometric="minisblack", **options)
