"""Writers of small LIF and ND2 files, for which no library has one."""

import struct
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

LEICA_NUMBERS = {'x': 1, 'y': 2, 'z': 3, 't': 4, 'r': 6, 'm': 10}


def add(parent, path, **attributes):
    for tag in path.split('/'):
        parent = SubElement(parent, tag)
    parent.attrib.update({k: str(v) for k, v in attributes.items()})
    return parent


def lif_series(data, axes, steps=None, tiles=(), name='series', **flips):
    """Describe a view of an array. Steps and tiles are in micrometres."""
    series = Element('Element', Name=name)
    image = add(series, 'Data/Image')
    description = add(image, 'ImageDescription')
    channels = add(description, 'Channels')
    dimensions = add(description, 'Dimensions')
    sizes = dict(zip(axes, data.shape, strict=True))
    strides = dict(zip(axes, data.strides, strict=True))
    for c, s in np.ndindex(sizes.pop('c', 1), sizes.pop('s', 1)):
        add(
            channels,
            'ChannelDescription',
            BytesInc=c * strides.get('c', 0) + s * strides.get('s', 0),
            ChannelTag=3 - s if 's' in axes else 0,
            Resolution=8 * data.itemsize,
            LUTName='Gray',
            **dict.fromkeys(('DataType', 'Min', 'Max', 'BitInc'), 0),
            **dict.fromkeys(('NameOfMeasuredQuantity', 'Unit'), ''),
            IsLUTInverted=0,
        )
    for axis, size in sizes.items():
        add(
            dimensions,
            'DimensionDescription',
            DimID=LEICA_NUMBERS[axis],
            NumberOfElements=size,
            BytesInc=strides[axis],
            Length=(steps or {}).get(axis, 0) * 1e-6 * (size - 1),
            Unit='m',
        )
    scan = add(image, 'Attachment', Name='TileScanInfo', **flips)
    for x, y, z in np.reshape(tiles, (-1, 3)) * 1e-6:
        add(scan, 'Tile', PosX=x, PosY=y, PosZ=z)
    return series, (data if data.base is None else data.base).tobytes()


def write_lif(path, *all_series):
    root = Element('LMSDataContainerHeader', Version='2')
    children, blocks = add(add(root, 'Element', Name='p'), 'Children'), b''
    for number, (series, voxels) in enumerate(all_series):
        add(series, 'Memory', Size=len(voxels), MemoryBlockID=number)
        children.append(series)
        blocks += struct.pack('<IIBQBI', 112, 16, 42, len(voxels), 42, 1)
        blocks += str(number).encode('utf-16-le') + voxels
    text = tostring(root, 'unicode')
    head = struct.pack('<IIBI', 112, 2 * len(text) + 5, 42, len(text))
    path.write_bytes(head + text.encode('utf-16-le') + blocks)
    return path


def nikon_entries(values):
    encoded = b''
    for key, value in values.items():
        name = bytes([len(key) + 1]) + f'{key}\0'.encode('utf-16-le')
        if isinstance(value, dict):
            inner = nikon_entries(value)
            lengths = struct.pack('<IQ', len(value), len(name + inner) + 13)
            encoded += b'\x0b' + name + lengths + inner + bytes(8 * len(value))
        elif isinstance(value, str):
            encoded += b'\x08' + name + f'{value}\0'.encode('utf-16-le')
        elif isinstance(value, float):
            encoded += b'\x06' + name + struct.pack('<d', value)
        else:
            encoded += b'\x02' + name + struct.pack('<i', value)
    return encoded


def write_nd2(path, frames, loops, *, device=None, **picture):
    """Write (frame, y, x, channel, sample) bytes. Loops run outside in."""
    count, height, width, channels, samples = frames.shape
    experiment = {}
    for kind, parameters in reversed(loops):
        inner = {'ppNextLevelEx': {'i0': experiment}} if experiment else {}
        experiment = {'eType': kind, 'uLoopPars': parameters, **inner}
    planes = {
        f'a{c}': {
            'sDescription': f'dye {c}',
            'uiCompCount': samples,
            'uiColor': 255,
            'pFluorescentProbe': {'m_sName': 'dye'},
        }
        for c in range(channels)
    }
    picture = {'bCalibrated': 1, 'dCalibration': 0.5} | picture
    picture['sPicturePlanes'] = {
        'uiCount': channels,
        'sPlaneNew': planes,
        'sSampleSetting': {'a0': {'pDeviceSetting': device or {'none': 0}}},
    }
    attributes = {
        'uiWidth': width,
        'uiHeight': height,
        'uiComp': channels * samples,
        'uiWidthBytes': frames[0, 0].nbytes,
        'uiBpcInMemory': 8,
        'uiBpcSignificant': 8,
        'uiSequenceCount': count,
    }
    headers = {
        'ImageAttributesLV': {'SLxImageAttributes': attributes},
        'ImageMetadataLV': {'SLxExperiment': experiment},
        'ImageMetadataSeqLV|0': {'SLxPictureMetadata': picture},
    }
    chunks = {name: nikon_entries(one) for name, one in headers.items()}
    chunks['CustomData|AcqTimesCache'] = (np.arange(count) * 250.0).tobytes()
    for number, frame in enumerate(frames):
        chunks[f'ImageDataSeq|{number}'] = bytes(8) + frame.tobytes()

    with path.open('wb') as file:

        def put(name, data, room=4072):
            file.write(struct.pack('<IIQ', 0x0ABECEDA, room, len(data)))
            file.write(f'{name}!'.encode().ljust(room, b'\0') + data)

        put('ND2 FILE SIGNATURE CHUNK NAME01', b'Ver3.0' + bytes(58), 32)
        index = b''
        for name, data in chunks.items():
            index += f'{name}!'.encode()
            index += struct.pack('<QQ', file.tell(), len(data))
            put(name, data)
        index += b'ND2 CHUNK MAP SIGNATURE 0000001!'
        index += struct.pack('<Q', file.tell())
        put('ND2 FILEMAP SIGNATURE NAME 0001', index)
    return path
