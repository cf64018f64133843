"""Microscopes' files. CZI, Zarr and TIFF are written by their libraries; ND2 and LIF, which have no writer, by hand."""

import shutil
import struct
from pathlib import Path

import numpy as np
import tifffile

from jaxdeblur import files

TCZYX = np.random.default_rng(0).integers(100, 4000, (2, 2, 5, 12, 16)).astype(np.uint16)
VOXEL = 0.3, 0.12, 0.1


def as_array(picture, letters="TCZ", number=0):
    numbers = picture.series[number].grid(letters)[0]
    return np.reshape([picture.pages[int(n)].pixels for n in numbers.flat], (*numbers.shape, -1, TCZYX.shape[-1]))


def read_array(path, letters="TCZ", number=0):
    return as_array(files.read_picture(path), letters, number)


def ome_xml(shape, order="XYZCT", *, planes="<TiffData/>", uuid="urn:uuid:1"):
    t, c, z, y, x = shape
    channels = [
        'Name="DAPI" EmissionWavelength="461" ExcitationWavelength="405" PinholeSize="0.4"',
        'Name="RFP" EmissionWavelength="0.61" EmissionWavelengthUnit="µm"',
    ]
    listed = "".join(f'<Channel ID="Channel:{n}" {each}/>' for n, each in enumerate(channels[:c]))
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{uuid}">
<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="0.3" Immersion="Air"/>
<Objective ID="Objective:1" LensNA="1.2" Immersion="Water"/></Instrument>
<Image ID="Image:0" Name="cells"><ObjectiveSettings ID="Objective:1"/>
<Pixels ID="Pixels:0" DimensionOrder="{order}" Type="uint16" SizeX="{x}" SizeY="{y}" SizeZ="{z}" SizeC="{c}" SizeT="{t}"
 PhysicalSizeX="100" PhysicalSizeXUnit="nm" PhysicalSizeY="0.12" PhysicalSizeZ="0.0003" PhysicalSizeZUnit="mm">
{listed}{planes}</Pixels></Image></OME>""".encode()


def write_ome(path, array=TCZYX, order="XYZCT", xml=None, **options):
    stored = array.transpose(["TCZYX".index(letter) for letter in order[::-1]])
    description = xml or ome_xml(array.shape, order)
    tifffile.imwrite(path, stored, photometric="minisblack", description=description, metadata=None, **options)
    return path


def write_zarr(path, array=TCZYX, version=3, **options):
    import zarr

    group = zarr.create_group(path, zarr_format=version)
    names = {"dimension_names": list("tczyx")} if version == 3 else {}
    group.create_array("s0", data=array, **{"chunks": (1, 1, 2, 8, 8)} | names | options)
    group.create_array("s1", data=array[..., :-1:2, ::2, ::2], **names)
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    datasets = [
        {"path": f"s{n}", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 3 * k, 1.2 * k, k]}]}
        for n, k in enumerate((1, 2))
    ]
    overall = [{"type": "scale", "scale": [2, 1, 100, 100, 100]}]
    described = {
        "multiscales": [{"axes": axes, "datasets": datasets, "coordinateTransformations": overall}],
        "omero": {"channels": [{"label": "DAPI"}, {"label": "RFP"}]},
    }
    group.attrs.update({"ome": described | {"version": "0.5"}} if version == 3 else described)
    return path


def write_czi(path, *scenes):
    """Zeiss's pylibCZIrw 6.1 made these of TCZYX, and of its first nine rows plus one. A plane is two zstd tiles."""
    return shutil.copy(Path(__file__).with_name("czi") / f"{len(scenes)}.czi", path)


def _scan_step(detector, laser):
    detectors = "".join(f'<Detector Channel="{n}" IsActive="{int(n == detector)}"/>' for n in (1, 2, 3))
    lines = "".join(f'<LaserLineSetting LaserLine="{n}" IntensityDev="{5 * (n == laser)}"/>' for n in (405, 488, 561))
    return f"""<ATLConfocalSettingDefinition><AotfList><Aotf>{lines}</Aotf></AotfList>
    <DetectorList>{detectors}</DetectorList></ATLConfocalSettingDefinition>"""


LIF_HARDWARE = f"""<Attachment Name="HardwareSetting">
<ATLConfocalSettingDefinition NumericalAperture="1.2" RefractionIndex="1.333" PinholeAiry="0.8"><Spectro>
<MultiBand Channel="1" LeftWorld="430" RightWorld="492" DyeName="Leica/DAPI"/>
<MultiBand Channel="2" LeftWorld="500" RightWorld="550"/>
<MultiBand Channel="3" LeftWorld="580" RightWorld="640" DyeName="Leica/RFP"/></Spectro></ATLConfocalSettingDefinition>
<LDM_Block_Sequential><LDM_Block_Sequential_List>{_scan_step(1, 405)}{_scan_step(3, 561)}</LDM_Block_Sequential_List>
</LDM_Block_Sequential></Attachment>"""


def write_lif(path, *series):
    elements, blocks = "", b""
    for number, array in enumerate(series):
        stored, name = np.ascontiguousarray(array.swapaxes(1, 2)), f"MemBlock_{number}"
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" '
            f'Max="4095" Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{n * stored.strides[2]}" BitInc="0"/>'
            for n in range(array.shape[1])
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{code}" NumberOfElements="{stored.shape[axis]}" Origin="0" Unit="{unit}" '
            f'Length="{step * (stored.shape[axis] - 1)}" BytesInc="{stored.strides[axis]}" BitInc="0"/>'
            for code, axis, step, unit in [(1, 4, 1e-7, "m"), (2, 3, 1.2e-7, "m"), (3, 1, -3e-7, "m"), (4, 0, 2, "s")]
        )
        elements += f"""<Element Name="Series{number}"><Data><Image><ImageDescription><Channels>{channels}</Channels>
        <Dimensions>{dimensions}</Dimensions></ImageDescription>{LIF_HARDWARE}</Image></Data>
        <Memory Size="{stored.nbytes}" MemoryBlockID="{name}"/></Element>"""
        blocks += struct.pack("<IIBQBI", 112, 14 + 2 * len(name), 42, stored.nbytes, 42, len(name))
        blocks += name.encode("utf-16-le") + stored.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="all"><Children>{elements}</Children></Element>'
    xml += "</LMSDataContainerHeader>"
    path.write_bytes(struct.pack("<IIBI", 112, 2 * len(xml) + 5, 42, len(xml)) + xml.encode("utf-16-le") + blocks)
    return path


def _variant(name, value):
    if isinstance(value, dict):
        return f"<{name}>{''.join(_variant(*item) for item in value.items())}</{name}>"
    kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
    return f'<{name} runtype="{kind}" value="{value}"/>'


def write_nd2(path, array=TCZYX):
    def chunk(name, data, room=None):
        name = name.ljust(room or len(name), b"\0")
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data

    def dye(name, excitation, emission):
        lines = ({"pPoint": {"Point0": {"dTValue": 1.0, "dWavelength": nm}}} for nm in (excitation, emission))
        spectra = dict(zip(("m_ExcitationSpectrum", "m_EmissionSpectrum"), lines, strict=True))
        return {"sDescription": name, "uiCompCount": 1, "pFluorescentProbe": spectra}

    t, c, z, y, x = array.shape
    sizes = {"uiWidth": x, "uiHeight": y, "uiWidthBytes": 2 * c * x, "uiComp": c, "uiSequenceCount": t * z}
    optics = {"bCalibrated": True, "dCalibration": 0.1, "dObjectiveNA": 1.2, "dRefractIndex1": 1.333}
    dyes = {"uiCount": c, "sPlaneNew": {"a0": dye("DAPI", 405.0, 461.0), "a1": dye("RFP", 561.0, 610.0)}}
    focus = {"a": {"eType": 4, "uLoopPars": {"uiCount": z, "dZStep": 0.3}}}
    times = {"uiCount": t, "dStart": 0.0, "dPeriod": 2000.0, "dDuration": 0.0}
    described = {
        b"ImageAttributesLV!": sizes | {"uiBpcInMemory": 16, "uiBpcSignificant": 12},
        b"ImageMetadataSeqLV|0!": optics | {"sPicturePlanes": dyes},
        b"ImageMetadataLV!": {"eType": 1, "uLoopPars": times, "ppNextLevelEx": focus},
    }
    parts = {name: _variant("variant", value).encode() for name, value in described.items()}
    frames = array.transpose(0, 2, 3, 4, 1).reshape(t * z, -1)
    parts |= {b"ImageDataSeq|%d!" % n: bytes(8) + frame.tobytes() for n, frame in enumerate(frames)}
    data, index = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, part in parts.items():
        index += name + struct.pack("<QQ", len(data), len(part))
        data += chunk(name, part, 4072)
    end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index + end))
    return path
