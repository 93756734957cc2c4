"""The coded concepts that pydicom's dictionary lacks, and the codes of our own terms."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from cad_core.report.measurements import Attenuation
from cad_core.report.place import Side

PRIVATE_SCHEME = "99NODULANT"

NODULE = Code("27925004", "SCT", "Nodule")
LUNG = Code("39607008", "SCT", "Lung")
CT = Code("25045-6", "LN", "CT unspecified body region")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
TEXTURE = Code("C41144", "NCIt", "Texture")
MALIGNANCY_RATING = Code("MALIGNANCY", PRIVATE_SCHEME, "Malignancy rating")

MILLIMETRE = Code("mm", "UCUM", "millimeter")
CUBIC_MILLIMETRE = Code("mm3", "UCUM", "cubic millimeter")
HOUNSFIELD_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
PERCENT = Code("%", "UCUM", "Percent")
ONE_TO_TEN = Code("{1:10}", "UCUM", "range: 1:10")

SIDES = {Side.LEFT: codes.SCT.Left, Side.RIGHT: codes.SCT.Right}
ATTENUATIONS = {
    Attenuation.SOLID: Code("RID50151", "RADLEX", "solid pulmonary nodule"),
    Attenuation.PART_SOLID: Code("RID50152", "RADLEX", "part-solid pulmonary nodule"),
    Attenuation.NON_SOLID: Code("RID50153", "RADLEX", "non-solid pulmonary nodule"),
}
