"""DICOM series written from NIfTI images, as a scanner would export them."""

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

SECRETS = ("Zyxwv", "Qponm", "ID4711", "ACC0815", "19570302", "20190301")
PROTOCOLS = {
    "t1": {"SeriesDescription": "t1_se_tra", "RepetitionTime": 500, "EchoTime": 12},
    "t2": {"SeriesDescription": "t2_tse_tra", "RepetitionTime": 4000, "EchoTime": 100},
    "flair": {"SeriesDescription": "t2_tirm_tra", "RepetitionTime": 9000, "EchoTime": 110, "InversionTime": 2500},
}


def write_series(image, folder, contrast="t1", number=1, patient=1, study=1, name="{}-{:03}.dcm", first=1, **tags):
    """One file for each slice of the last axis. `name` is formatted with the series' and the slice's number."""
    folder.mkdir(parents=True, exist_ok=True)
    data, affine = np.asarray(image.dataobj).astype("<i2"), np.diag([-1, -1, 1, 1]) @ image.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    common = {
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "Manufacturer": "SIEMENS",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "SE",
        "PatientName": f"Zyxwv^Qponm{patient}",
        "PatientID": f"ID4711{patient}",
        "PatientBirthDate": "19570302",
        "AccessionNumber": "ACC0815",
        "ImageComments": "Zyxwv",
        "StudyDate": "20190301",
        "StudyTime": "120000",
        "StudyInstanceUID": generate_uid(entropy_srcs=[f"{patient} {study}"]),
        "SeriesInstanceUID": generate_uid(entropy_srcs=[f"{patient} {study} {number}"]),
        "SeriesNumber": number,
        "ImageOrientationPatient": [f"{v:.8f}" for v in (affine[:3, :2] / spacing[:2]).T.ravel()],
        "PixelSpacing": [f"{v:.6f}" for v in spacing[1::-1]],
        "SliceThickness": f"{spacing[2]:.6f}",
        "Rows": data.shape[1],
        "Columns": data.shape[0],
        "PhotometricInterpretation": "MONOCHROME2",
        **dict.fromkeys(["SamplesPerPixel", "PixelRepresentation"], 1),
        **dict.fromkeys(["BitsAllocated", "BitsStored"], 16),
        "HighBit": 15,
    }
    paths = [folder / name.format(number, first + k) for k in range(data.shape[2])]
    for k, path in enumerate(paths):
        file = Dataset()
        file.update({tag: v for tag, v in (common | PROTOCOLS.get(contrast, {}) | tags).items() if v is not None})
        file.SOPInstanceUID = generate_uid(entropy_srcs=[file.SeriesInstanceUID, str(first + k)])
        file.InstanceNumber = first + k
        file.ImagePositionPatient = [f"{v:.5f}" for v in (affine @ [0, 0, k, 1])[:3]]
        file.add_new("PixelData", "OW", data[:, :, k].T.tobytes())
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.save_as(path, enforce_file_format=True)
    return paths
