"""The least that a fusion from files to a file takes: SOURCE... OUTPUT.

Like the command, it resamples onto the grid with the most voxels.
"""

import sys

import SimpleITK as sitk

*paths, output = sys.argv[1:]
images = [sitk.ReadImage(path, sitk.sitkFloat32) for path in paths]
*others, finest = sorted(images, key=sitk.Image.GetNumberOfPixels)
total = sum((sitk.Resample(image, finest) for image in others), finest)
sitk.WriteImage(sitk.Cast(total / len(images), sitk.sitkFloat32), output)
