"""The commands and their arguments."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

from ..metrics import METRICS, table
from ..metrics.catalogue import ALL_METRICS, ON_REQUEST
from ..options import PRESETS
from .options import add_recipe_flags, axis, or_unset

_SOURCES_HELP = (
    'NIfTI, DICOM, NRRD, MetaImage, MGZ, MINC, TIFF, OME-Zarr or picture '
    'files, or folders of DICOM files or of pictures.'
)
#: As many as fit across a page.
_COMPARED = ('qabf', 'scd', 'ssim', 'mi', 'nabf')


class UsageError(Exception):
    """The command line itself is wrong."""


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation in a script would break when an option is added.
        super().__init__(allow_abbrev=False, **keywords)
        # argparse would take -1e3 for an option.
        self._negative_number_matcher = re.compile(r'-\.?\d')

    def error(self, message: str) -> NoReturn:
        raise UsageError(f'{message}; see {self.prog} --help.')


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog='nsst-fusion',
        description='Fuse MR, CT, PET, SPECT and microscope images with the '
        'nonsubsampled shearlet transform.',
        epilog='Example: nsst-fusion fuse t1.nii.gz pet.nii.gz -o out.nii.gz',
    )
    release = f'%(prog)s {version("napari-nsst-fusion")}'
    parser.add_argument('--version', action='version', version=release)
    commands = parser.add_subparsers(
        dest='command', required=True, metavar='COMMAND'
    )
    table_of_commands: dict[str, tuple[Callable[..., None], str, str]] = {
        'fuse': (_fuse, 'SOURCE... -o FILE', 'Fuse images into one file.'),
        'score': (
            _score,
            'SOURCE... --fused FILE...',
            'Score images, fused by any tool, against their sources.',
        ),
        'batch': (_batch, 'CASES... -o FOLDER', 'Fuse and score many cases.'),
        'compare': (
            _compare,
            'CASES... --results FOLDER...',
            'Compare methods over many cases, with ranks and paired tests.',
        ),
        'gui': (_gui, '[FILE...]', 'Open napari with the fusion docks.'),
    }
    for name, (add_arguments, usage, summary) in table_of_commands.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage=f'%(prog)s {usage} [options]',
        )
        add_arguments(command)
        command.add_argument(
            '--debug', action='store_true', help="Show an error's traceback."
        )
    return parser


def _fuse(parser: ArgumentParser) -> None:
    _add_sources(parser)
    parser.add_argument(
        '-o',
        '--output',
        required=True,
        metavar='FILE',
        help='Its ending picks the format: .nii.gz, .nii, .nrrd, .ome.tif, '
        '.tif, .png, .jpg, .dcm (a folder of DICOM files), or .ome.zarr, '
        'which resumes if the run is stopped.',
    )
    _add_overwrite(parser, 'Replace outputs that exist, but never a source.')
    parser.add_argument(
        '--source-map',
        metavar='FILE',
        help="Also save which source supplied each pixel's detail.",
    )
    parser.add_argument(
        '--height-map',
        metavar='FILE',
        help='Also save the height at which each pixel of a stack is sharp.',
    )
    parser.add_argument(
        '--save-recipe', metavar='FILE', help='Also save the recipe as JSON.'
    )
    parser.add_argument(
        '--save-transforms',
        nargs='+',
        type=or_unset(),
        metavar='FILE',
        help="Also save each source's registration as an ITK transform "
        '(.tfm, .txt, .mat or .h5), a displacement field (.nii.gz, .nrrd or '
        '.mha) or an FSL matrix (.fsl.mat); none skips a source.',
    )
    parser.add_argument(
        '--scores',
        nargs='?',
        const='table',
        choices=table.FORMATS,
        help='Print the scores of the result.',
    )
    parser.add_argument(
        '--regions',
        metavar='FILE',
        help='Print what each source holds in the regions of a mask, '
        '.seg.nrrd, RTSTRUCT or DICOM SEG, and outline them in figures.',
    )
    parser.add_argument(
        '--injection',
        nargs=3,
        type=float,
        metavar=('KG', 'MBQ', 'MINUTES'),
        help='Convert a PET in Bq/ml to SUV by this weight, dose of F-18, and '
        'time from the injection to the start of the scan.',
    )
    _add_figure(parser)
    add_recipe_flags(parser)
    _add_running(parser, fuses=True)


def _score(parser: ArgumentParser) -> None:
    _add_sources(parser)
    parser.add_argument(
        '-f',
        '--fused',
        required=True,
        nargs='+',
        action='extend',
        metavar='FILE',
        help='The images to score, a row each.',
    )
    _add_data_range(parser)
    parser.add_argument(
        '--mask',
        metavar='FILE',
        help='Count only where this image, on any grid, is not zero.',
    )
    parser.add_argument(
        '--plane-axes',
        nargs=2,
        type=axis,
        metavar='AXIS',
        help="Two of the fused image's spatial axes, to score planes along. "
        'By default the plane it was fused in, or else its two finest.',
    )
    parser.add_argument(
        '--stack-axis',
        type=axis,
        metavar='AXIS',
        help='Take the slices of one source along this axis as the sources.',
    )
    parser.add_argument(
        '--metrics',
        nargs='+',
        choices=ALL_METRICS,
        metavar='KEY',
        help=f'Any of {", ".join(METRICS)}, which are the default, or of '
        f'{", ".join(ON_REQUEST)}.',
    )
    for flag, text in {
        '--per-slice': 'Add a row for each slice.',
        '--controls': 'Add rows for the pixel mean, the pixel maximum and, '
        'where there is uptake, the overlay.',
        '--checks': "Test what each file's recipe invents or hides, by fusing "
        'again: false relief, and the steps, spots and uptake kept. With '
        '--mask, also how plain the findings that it outlines are.',
        '--spots-kept': 'Of those checks, run only spots kept.',
    }.items():
        parser.add_argument(flag, action='store_true', help=text)
    parser.add_argument(
        '--format',
        choices=table.FORMATS,
        default='table',
        help='How to print the scores; by default as a table.',
    )
    _add_running(parser, fuses=False)


def _batch(parser: ArgumentParser) -> None:
    parser.add_argument(
        'cases',
        nargs='+',
        metavar='CASES',
        help="A pattern for each source, such as 'study/{case}/pet.nii.gz', "
        'in which braces name what differs between cases and * is any other '
        'text. Or one CSV file with the columns case, source1, source2, ..., '
        'whose paths are relative to it.',
    )
    parser.add_argument(
        '-o',
        '--output',
        required=True,
        metavar='FOLDER',
        help='Where to put the results, metrics.csv and report.html. Run '
        'again with the same folder to do only what is left.',
    )
    parser.add_argument(
        '--suffix',
        help='The format of the results; by default .nii.gz for scans, .png '
        'for pictures, .ome.zarr for Zarr, and otherwise .ome.tif.',
    )
    parser.add_argument(
        '--source-maps',
        action='store_true',
        help="Also save which source supplied each pixel's detail.",
    )
    parser.add_argument(
        '--regions',
        metavar='PATTERN',
        help="Measure and outline each case's mask, RTSTRUCT or DICOM SEG: a "
        "pattern such as 'study/{case}/mask.nii.gz', a column of the CSV "
        'file, or one file for all.',
    )
    _add_case_flags(parser)
    _add_overwrite(parser, 'Fuse every case again, and replace its result.')
    add_recipe_flags(parser)
    _add_running(parser, fuses=True)


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument(
        'cases',
        nargs='+',
        metavar='CASES',
        help='A folder of files named as in 01_ct.png and 01_mri.png, or a '
        'folder for each source; subfolders are groups. Or patterns or a CSV '
        'file, as for batch.',
    )
    _add_case_flags(parser)
    parser.set_defaults(transforms=None, registration_region=None)
    lists: dict[str, dict[str, Any]] = {
        '--results': {
            'metavar': '[NAME=]FOLDER',
            'help': "A folder for each method, whose files' names or folders "
            'hold those of the cases.',
        },
        '--presets': {
            'metavar': 'PRESET',
            'choices': PRESETS,
            'help': f'Also fuse with any of {", ".join(PRESETS)}.',
        },
        '-o --output': {
            'metavar': 'FILE',
            'help': 'Save the table as .csv, .md or .tex, or as several.',
        },
    }
    for flags, keywords in lists.items():
        parser.add_argument(
            *flags.split(), nargs='+', action='extend', default=[], **keywords
        )
    parser.add_argument(
        '--controls',
        action='store_true',
        help='Add the pixel mean, the pixel maximum and, where there is '
        'uptake, the overlay.',
    )
    parser.add_argument(
        '--baseline',
        metavar='NAME',
        help='The method that the others are tested against; by default the '
        'first preset, or else the first folder of results.',
    )
    parser.add_argument(
        '--metrics',
        nargs='+',
        choices=ALL_METRICS,
        default=_COMPARED,
        metavar='KEY',
        help=f'Any of {", ".join(ALL_METRICS)}; by default '
        f'{" ".join(_COMPARED)}.',
    )
    parser.add_argument(
        '--luminance',
        action='store_true',
        help='Score colour by its luminance, as most papers do, and not '
        'channel by channel.',
    )
    parser.add_argument(
        '--masks',
        metavar='FOLDER',
        help='A mask for each case, named as results are.',
    )
    _add_data_range(parser)
    parser.add_argument(
        '--format',
        choices=('table', 'csv', 'markdown', 'latex'),
        help='How to print the table; by default as text, unless it is saved.',
    )
    parser.add_argument(
        '--save-scores',
        metavar='FILE',
        help='Also save the scores of each case and method as CSV.',
    )
    _add_overwrite(parser, 'Replace tables that exist.')
    _add_running(parser, fuses=False)


def _gui(parser: ArgumentParser) -> None:
    parser.add_argument('paths', nargs='*', metavar='FILE', help=_SOURCES_HELP)
    parser.add_argument(
        '--sample', action='store_true', help='Open the head phantom, fused.'
    )


def _add_sources(parser: ArgumentParser) -> None:
    parser.add_argument(
        'sources', nargs='+', metavar='SOURCE', help=_SOURCES_HELP
    )
    _add_series(parser)


def _add_case_flags(parser: ArgumentParser) -> None:
    _add_series(parser)
    parser.add_argument(
        '--columns',
        nargs='+',
        metavar='NAME',
        help='The columns of the sources, if they have other names.',
    )
    parser.add_argument(
        '--encoding',
        default='utf-8-sig',
        help='That of the CSV file, such as cp1252; by default UTF-8.',
    )


def _add_series(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--series',
        nargs='+',
        action='extend',
        type=or_unset(),
        help='For each source, which of its series to read: a number, '
        'modality, description or UID, or auto if it holds only one.',
    )


def _add_figure(parser: ArgumentParser) -> None:
    group = parser.add_argument_group('figure')
    group.add_argument(
        '--figure',
        nargs='+',
        action='extend',
        default=[],
        metavar='FILE',
        help='Also draw the sources beside the result, as .png, .pdf or .svg.',
    )
    group.add_argument(
        '--figure-plane',
        choices=('axial', 'coronal', 'sagittal', 'xy', 'xz', 'yz'),
        help='Show this plane; by default all three.',
    )
    places = group.add_mutually_exclusive_group()
    places.add_argument(
        '--figure-slices',
        type=_count,
        metavar='N',
        help='Show a lightbox of so many planes.',
    )
    places.add_argument(
        '--figure-point',
        nargs='+',
        type=or_unset(lambda word: word if word == 'hottest' else float(word)),
        metavar='PLACE',
        help='Where the planes cross: X Y Z in world coordinates, or hottest; '
        'by default the middle.',
    )


def _add_data_range(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--data-range',
        nargs='+',
        type=or_unset(lambda word: word if word == 'own' else float(word)),
        metavar='VALUE',
        help='The values that count as black and white: LOW HIGH, once or for '
        "each source and then the fused image; or own, for each image's own "
        'range. Not needed for 8-bit images, floats in 0..1, or files '
        'fused by this tool.',
    )


def _add_overwrite(parser: ArgumentParser, text: str) -> None:
    parser.add_argument('--overwrite', action='store_true', help=text)


def _add_running(parser: ArgumentParser, fuses: bool) -> None:
    group = parser.add_argument_group('running')
    group.add_argument(
        '--workers',
        type=_count,
        metavar='N',
        help='Threads to use; by default one per core.',
    )
    group.add_argument(
        '--scheduler',
        metavar='ADDRESS',
        help='Run on this dask cluster, which must see the same files.',
    )
    if fuses:
        group.add_argument(
            '--device',
            choices=('cpu', 'gpu'),
            default='cpu',
            help='gpu needs an NVIDIA card and CuPy.',
        )
    group.add_argument(
        '-q',
        '--quiet',
        action='store_true',
        help='Show only warnings and errors.',
    )


def _count(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise ArgumentTypeError(f'{word!r} is not valid, so give 1 or more')
    return int(word)
