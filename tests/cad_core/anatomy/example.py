PLACE = {"side": "left"}
