MEASUREMENTS = {
    "center_mm": (0, 0, 0),
    "volume_mm3": 200,
    "long_axis_mm": 8.0,
    "short_axis_mm": 6.0,
    "mean_axis_mm": 7.0,
    "mean_hu": 0,
    "mass_mg": 200,
    "attenuation": "solid",
    "solid_long_axis_mm": None,
    "solid_mean_axis_mm": None,
    "calcification": "none",
}
