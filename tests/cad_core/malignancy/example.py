REASONS = {
    "subtlety": 4.2,
    "sphericity": 3.8,
    "margin": 4.1,
    "lobulation": 2.6,
    "spiculation": 1.7,
    "texture": 4.8,
    "calcified": 0.02,
}
RATING = {
    "malignancy_score": 0.45,
    "malignancy_rating": 5,
    "spiculated": False,
    "reasons": REASONS,
    "model_scores": {"way": 0.41, "network": 0.47, "outline": 0.44},
    "benign_density": 1.607,
    "malignant_density": 1.093,
    "appearance": (6.0, 2.8, 4.2, 3.8, 4.1, 2.6, 1.7, 4.8, 1.08),
    "appearance_digest": "0123456789ab",
}
RATING_SCALE = {
    "benign": {"mean": 0.3, "sd": 0.16, "nodules": 430},
    "malignant": {"mean": 0.65, "sd": 0.15, "nodules": 240},
}
