PLACE = {"side": "left", "estimated_lobe": "upper", "pleura_distance_mm": 12.5}
