REASONS = {
    "subtlety": 4.2,
    "sphericity": 3.8,
    "margin": 4.1,
    "lobulation": 2.6,
    "spiculation": 1.7,
    "texture": 4.8,
    "calcified": 0.02,
}
RATING = {"malignancy_score": 0.45, "malignancy_rating": 5, "spiculated": False, "reasons": REASONS}
