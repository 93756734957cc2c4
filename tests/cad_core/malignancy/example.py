RATING = {"malignancy_score": 0.45, "malignancy_rating": 5}
