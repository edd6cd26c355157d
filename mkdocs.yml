site_name: Tigon
hooks: [docs/tools/hooks.py]
exclude_docs: /tools/
extra_css: [site.css]
not_in_nav: /source/
plugins: [search]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from elsewhere. Pygments colours the code while building.
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - toc: {permalink: true}
nav:
  - Home: index.md
  - Guide:
      - guide/numpy.md
      - guide/batching.md
      - guide/derivatives.md
      - guide/speed.md
      - guide/tensorflow.md
      - guide/refactoring.md
  - Reference:
      - reference/install.md
      - reference/coming-from.md
      - reference/platforms.md
      - reference/limits.md
      - reference/performance.md
      - Compiled code:
          - reference/jit.md
          - reference/objects.md
          - reference/numpy.md
          - reference/staging.md
          - reference/batching.md
          - reference/derivatives.md
          - reference/compiling.md
      - The library:
          - reference/arrays.md
          - reference/api.md
          - reference/mcmc.md
          - reference/eager.md
          - reference/devices.md
          - reference/files.md
      - TensorFlow and Keras:
          - reference/tensorflow.md
          - reference/tensorflow-names.md
          - reference/tensorflow-data.md
          - reference/keras.md
      - The refactoring tool:
          - reference/refactoring.md
          - reference/refactoring-rules.md
          - reference/verify.md
  - Docstrings:
      - docstrings/tigon.md
      - docstrings/tigon.debug.md
      - docstrings/tigon.fft.md
      - docstrings/tigon.formats.md
      - docstrings/tigon.linalg.md
      - docstrings/tigon.mcmc.md
      - docstrings/tigon.nn.md
      - docstrings/tigon.random.md
      - docstrings/tigon.special.md
      - docstrings/tigon.tf.md
      - docstrings/tigon.refactor.md
      - docstrings/tigon.verify.md
  - Internals:
      - internals/architecture.md
      - internals/staging.md
      - internals/transforms.md
      - internals/native.md
      - internals/integrations.md
      - internals/refactoring.md
      - internals/extending.md
      - internals/testing.md
  - Changelog: changelog.md
