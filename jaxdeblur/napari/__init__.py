"""The napari plug-in. napari reads `napari.yaml`, and imports the widget only when it is opened."""
