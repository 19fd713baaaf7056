import sys

from spvmorph.cli.main import main

sys.exit(main())
