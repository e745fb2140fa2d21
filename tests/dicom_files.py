"""Generated ultrasound DICOM stills and cines, in the forms that scanners write. The patient is invented."""

import io

import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

#: None of these may reach a result, a log or a message.
PATIENT = {
    "PatientName": "Quillfeather^Marigold",
    "PatientID": "PID7741902",
    "PatientBirthDate": "19610423",
    "AccessionNumber": "ACC5518273",
    "InstitutionName": "Saint Nowhere Infirmary",
    "ReferringPhysicianName": "Thistlewood^Barnaby",
}


def region(left, top, right, bottom, mm_per_pixel=(0.1, 0.1), *, spatial_format=1, data_type=1, units=3):
    """An item of the Sequence of Ultrasound Regions; `right` and `bottom` are exclusive."""
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType, item.RegionFlags = spatial_format, data_type, 2
    item.RegionLocationMinX0, item.RegionLocationMinY0 = left, top
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = right - 1, bottom - 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = (mm / 10 for mm in mm_per_pixel)
    return item


def ultrasound_dataset(pixels, *, mm_per_pixel=None, regions=None, **tags):
    """An uncompressed data set of (H, W), (H, W, 3), (F, H, W) or (F, H, W, 3).

    `mm_per_pixel` = (x, y) declares one region over the whole picture. `tags` are set last; None removes one.
    """
    colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    cine = pixels.ndim == 3 + colour
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage if cine else uid.UltrasoundImageStorage
    for name in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, name, uid.generate_uid())
    dataset.update(PATIENT)
    dataset.update({"Modality": "US", "PatientSex": "F", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1})
    dataset.update({"StudyDate": "20240102", "StudyTime": "101500", "Manufacturer": "Synthetic", "Laterality": "L"})
    dataset.update({"ImageType": ["ORIGINAL", "PRIMARY"], "PatientOrientation": ""})
    dataset.Rows, dataset.Columns = pixels.shape[cine : cine + 2]
    if cine:
        dataset.NumberOfFrames, dataset.FrameTime, dataset.FrameIncrementPointer = len(pixels), 33.3, 0x00181063
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = (3, "RGB") if colour else (1, "MONOCHROME2")
    if colour:
        dataset.PlanarConfiguration = 0
    dataset.BitsAllocated = dataset.BitsStored = 8 * pixels.itemsize
    dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
    dataset.add_new("PixelData", "OB" if pixels.itemsize == 1 else "OW", pixels.tobytes())
    if mm_per_pixel:
        regions = [region(0, 0, dataset.Columns, dataset.Rows, mm_per_pixel)]
    if regions:
        dataset.SequenceOfUltrasoundRegions = regions
    for name, value in tags.items():
        if value is None:
            dataset.pop(name, None)
        else:
            setattr(dataset, name, value)
    dataset.HighBit = dataset.BitsStored - 1
    return dataset


def encode(frame, format="JPEG", **options):
    stream = io.BytesIO()
    Image.fromarray(frame).save(stream, format, **options)
    return stream.getvalue()


def set_streams(dataset, syntax, streams, **options):
    """Replace the pixel data with one compressed stream a frame."""
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.add_new("PixelData", "OB", encapsulate(streams, **options))
    dataset["PixelData"].is_undefined_length = True


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicom(path, pixels, *, syntax=uid.ExplicitVRLittleEndian, **options):
    """Write `ultrasound_dataset(pixels, **options)` in a transfer syntax, and return the path."""
    dataset = ultrasound_dataset(pixels, **options)
    frames = pixels if "NumberOfFrames" in dataset else pixels[None]
    if syntax == uid.JPEGBaseline8Bit:
        set_streams(dataset, syntax, [encode(frame, quality=95, subsampling=1) for frame in frames])
        if dataset.SamplesPerPixel == 3:
            dataset.PhotometricInterpretation = "YBR_FULL_422"
    elif syntax == uid.JPEG2000Lossless:
        set_streams(dataset, syntax, [encode(frame, "JPEG2000", no_jp2=True) for frame in frames])
    elif syntax == uid.JPEGLosslessSV1:
        return _compress_with_gdcm(save(dataset, path))
    elif syntax.is_compressed:
        dataset.compress(syntax, encoding_plugin="pydicom" if syntax == uid.RLELossless else "")
    else:
        dataset.file_meta.TransferSyntaxUID = syntax
        if syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = np.ascontiguousarray(pixels).byteswap().tobytes()
    return save(dataset, path)


def _compress_with_gdcm(path):
    import gdcm

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return path


def write_other_dicom(path, sop_class=uid.ComprehensiveSRStorage, modality="SR"):
    """What else a PACS export holds: a report by default, or a picture of another modality."""
    dataset = ultrasound_dataset(np.zeros((16, 16), np.uint8), SOPClassUID=sop_class, Modality=modality)
    if "Image" not in sop_class.name and "Segmentation" not in sop_class.name:
        del dataset[0x00280000:]
    return save(dataset, path)


def write_dicomdir(path):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    dataset.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    dataset.FileSetID, dataset.DirectoryRecordSequence = "EXPORT", []
    return save(dataset, path)
