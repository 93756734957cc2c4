"""Readings in the form in which LIDC-IDRI publishes them."""


def square(row, column, reach):
    """The line around the (2 reach - 1)² pixels at a place."""
    side = range(-reach, reach)
    steps = [*((-reach, n) for n in side), *((n, reach) for n in side)]
    return [(row + down, column + across) for down, across in (*steps, *((-a, -b) for a, b in steps))]


def point(tag, row, column):
    return f"<{tag}><xCoord>{column}</xCoord><yCoord>{row}</yCoord></{tag}>"


def roi(z, pixels, *, uid="", hole=False):
    edges = "".join(point("edgeMap", *pixel) for pixel in pixels)
    where = f"<imageZposition>{z} </imageZposition><imageSOP_UID>{uid}</imageSOP_UID>"
    return f"<roi>{where}<inclusion>{'FALSE' if hole else 'TRUE'}</inclusion>{edges}</roi>"


def nodule(*rois, **ratings):
    rated = "".join(f"<{name}>{value}</{name}>" for name, value in ratings.items())
    return f"<unblindedReadNodule><characteristics>{rated}</characteristics>{''.join(rois)}</unblindedReadNodule>"


def non_nodule(z, row, column):
    return f"<nonNodule><imageZposition>{z}</imageZposition>{point('locus', row, column)}</nonNodule>"


def write_reading(path, series, *readers, root="LidcReadMessage", date="2008-10-31"):
    header = f"<SeriesInstanceUid>{series}</SeriesInstanceUid><DateService>{date}</DateService>"
    sessions = "".join(f"<readingSession>{reader}</readingSession>" for reader in readers)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'<{root} xmlns="http://www.nih.gov"><ResponseHeader>{header}</ResponseHeader>{sessions}</{root}>')
    return path
