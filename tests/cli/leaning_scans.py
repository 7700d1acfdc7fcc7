"""Exact projections of balls on a detector that is rolled, as [column, row, view]."""

import numpy as np
from cone_reference import centred, orbit, project_balls

BALLS = [((0, 0, 0), 15, 0.01), ((8, -4, 12), 6, 0.04), ((-10, 5, -11), 5, 0.05), ((3, 9, 1), 3, 0.06)]
DETECTOR = (64, 48)
CONE = {"beam": "cone", "source_to_axis": 100, "source_to_detector": 100}


def turn_of(stop, beam="parallel"):
    return {"angles": {"start": 0, "stop": stop}, **(CONE if beam == "cone" else {})}


def scan_of_balls(stop=180, beam="parallel", roll=0, center=31.5, views=90, row_pitch=1):
    distance = 100 if beam == "cone" else 1e6
    vectors = orbit(np.arange(views) * stop / views, distance, distance)
    along, up = vectors[:, 6:9].copy(), vectors[:, 9:].copy()
    cosine, sine = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    vectors[:, 6:9], vectors[:, 9:] = cosine * along + sine * up, row_pitch * (cosine * up - sine * along)
    vectors[:, 3:6] += (-centred(DETECTOR[0])[0] - center) * vectors[:, 6:9]
    return project_balls(BALLS, vectors, DETECTOR).astype(np.float32)


def counts_of(integrals, photons=20000):
    return np.random.default_rng(1).poisson(photons * np.exp(-integrals)).astype(np.float32)
