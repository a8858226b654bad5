name: napari-nsst-fusion
display_name: NSST Fusion
categories: [Image Processing, IO, Transformations, Visualization]
contributions:
  commands:
    - id: napari-nsst-fusion.read
      title: Open scans with their geometry
      python_name: napari_nsst_fusion.plugin.reader:get_reader
    - id: napari-nsst-fusion.write_image
      title: Save an image with its geometry
      python_name: napari_nsst_fusion.plugin.writer:write_layers
    - id: napari-nsst-fusion.write_channels
      title: Save images as the channels of one
      python_name: napari_nsst_fusion.plugin.writer:write_layers
    - id: napari-nsst-fusion.write_labels
      title: Save labels with their geometry
      python_name: napari_nsst_fusion.plugin.writer:write_layers
    - id: napari-nsst-fusion.sample
      title: Open the head phantom
      python_name: napari_nsst_fusion.plugin.sample:head_phantom_layers
    - id: napari-nsst-fusion.cells
      title: Open the cell stack
      python_name: napari_nsst_fusion.plugin.sample:cell_stack_layers
    - id: napari-nsst-fusion.fusion
      title: Fuse images
      python_name: napari_nsst_fusion.plugin.docks.fusion.dock:FusionDock
    - id: napari-nsst-fusion.metrics
      title: Score a fusion
      python_name: napari_nsst_fusion.plugin.docks.metrics.dock:MetricsDock
    - id: napari-nsst-fusion.reading
      title: Read a fusion in its sources' units
      python_name: napari_nsst_fusion.plugin.docks.reading.dock:ReadingDock
    - id: napari-nsst-fusion.inspector
      title: Inspect shearlet bands
      python_name: napari_nsst_fusion.plugin.docks.bands.dock:BandInspector
  # PNG and JPEG are left to napari: a second claim on a file makes it ask
  # the user to choose. Its TIFF reader drops the voxel size and the axes.
  readers:
    - command: napari-nsst-fusion.read
      accepts_directories: true
      filename_patterns:
        - '*.nii'
        - '*.nii.gz'
        - '*.nii.bz2'
        - '*.hdr'
        - '*.img'
        - '*.hdr.gz'
        - '*.img.gz'
        - '*.mgz'
        - '*.mgh'
        - '*.mnc'
        - '*.mnc.gz'
        - '*.nrrd'
        - '*.nhdr'
        - '*.mha'
        - '*.mhd'
        - '*.dcm'
        - '*.dicom'
        - '*.ima'
        - '*.ome.tif'
        - '*.ome.tiff'
        - '*.ome.btf'
        - '*.tif'
        - '*.tiff'
        - '*.btf'
        - '*.czi'
        - '*.nd2'
        - '*.lif'
        - '*.dv'
        - '*.r3d'
        - '*.ome.zarr'
        - '*.zarr'
  # A second, optional type ranks a writer after napari's own for an ending
  # that both take. A tie would go to whichever plugin was found first.
  writers:
    - command: napari-nsst-fusion.write_image
      display_name: image with geometry
      layer_types: [image, 'labels?']
      filename_extensions:
        [.nii.gz, .nii, .nrrd, .ome.tif, .ome.tiff, .tif, .tiff, .ome.zarr, .zarr, .dcm, .png, .jpg, .jpeg]
    - command: napari-nsst-fusion.write_channels
      display_name: channels of one image
      layer_types: ['image{2,100}']
      filename_extensions: [.ome.tif, .ome.tiff, .tif, .tiff, .ome.zarr, .zarr]
    - command: napari-nsst-fusion.write_labels
      display_name: labels with geometry
      layer_types: [labels, 'image?']
      filename_extensions:
        [.nii.gz, .nii, .nrrd, .ome.tif, .ome.tiff, .tif, .tiff, .ome.zarr, .zarr]
  sample_data:
    - command: napari-nsst-fusion.sample
      key: head
      display_name: Head phantom (T1, T2, CT, PET)
    - command: napari-nsst-fusion.cells
      key: cells
      display_name: Cell stack (two channels)
  widgets:
    - command: napari-nsst-fusion.fusion
      display_name: Fusion
    - command: napari-nsst-fusion.metrics
      display_name: Fusion metrics
      default_dock_area: bottom
    - command: napari-nsst-fusion.reading
      display_name: Reading
      default_dock_area: bottom
      tabify: true
    - command: napari-nsst-fusion.inspector
      display_name: Band inspector
      tabify: true
  menus:
    napari/layers/register:
      - command: napari-nsst-fusion.fusion
    napari/layers/filter:
      - command: napari-nsst-fusion.fusion
    napari/layers/project:
      - command: napari-nsst-fusion.fusion
    napari/layers/measure:
      - command: napari-nsst-fusion.metrics
      - command: napari-nsst-fusion.reading
    napari/layers/visualize:
      - command: napari-nsst-fusion.inspector
