name: jaxdeblur
display_name: jaxdeblur
contributions:
  commands:
    - id: jaxdeblur.widget
      title: Deblur a layer
      python_name: jaxdeblur.napari._widget:DeblurWidget
  widgets:
    - command: jaxdeblur.widget
      display_name: Deblur
