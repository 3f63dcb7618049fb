title: omicskit
author: The omicskit contributors
copyright: "2027"
only_build_toc_files: true
execute:
  execute_notebooks: "off"  # papermill has run them already
parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, html_image]
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx-mathjax-offline]
  config:
    myst_heading_anchors: 3
    nb_merge_streams: true
    autodoc_typehints: none
    autodoc_member_order: bysource
    autodoc_default_options:  # scikit-learn generates these, with links to its own manual
      exclude-members: set_fit_request, set_predict_request, set_predict_proba_request, set_transform_request, set_score_request
    add_module_names: false
    # These two keep the underscore that ends a fitted attribute's name.
    napoleon_custom_sections: [[Attributes, params_style]]
    strip_signature_backslash: true
    default_role: literal
    html_theme_options:
      navbar_persistent: []  # removes a second search box
    nb_ipywidgets_js: {}  # would load two scripts from the network
