"""Image analysis of chest CT. Knows nothing of DICOM, SQL or HTTP.

Arrays are indexed (slice, row, column). Points are (x, y, z) in LPS patient millimetres.
"""
