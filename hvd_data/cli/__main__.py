import sys

from hvd_data.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
