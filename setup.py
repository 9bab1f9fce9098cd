from setuptools import setup

# An editable install goes on sys.path, where a stray gensim_subword folder in site-packages cannot hide it, as it does
# hide the import hook that setuptools would otherwise use.
setup(options={"editable_wheel": {"mode": "compat"}})
