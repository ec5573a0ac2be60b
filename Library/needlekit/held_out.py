"""The patients of the real data's `prostates` folder on whom no shipped network is trained or tuned.

They were drawn at random before any training, from those with an expert's gland: 3 with zones, 5 more without an
endorectal coil, and 7 with one.
"""

TEST_PATIENTS = (
    "PROMISE12-Test03",
    "PROMISE12-Train00",
    "PROMISE12-Train03",
    "PROMISE12-Train06",
    "PROMISE12-Train08",
    "PROMISE12-Train12",
    "PROMISE12-Train19",
    "PROMISE12-Train21",
    "PROMISE12-Train24",
    "PROMISE12-Train26",
    "PROMISE12-Train27",
    "PROMISE12-Train29",
    "PROMISE12-Train37",
    "PROMISE12-Train38",
    "PROMISE12-Train40",
)
