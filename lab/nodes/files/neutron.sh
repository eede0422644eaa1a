# Makes Neutron's database and serves its API. Argument: the port.
set -eu
# Its migrations do not run on SQLite.
python3 - <<END
import sqlalchemy
from neutron.db.migration.models import head

engine = sqlalchemy.create_engine("sqlite:///neutron.db")
with engine.begin() as database:
    database.exec_driver_sql("PRAGMA journal_mode=wal")
    database.exec_driver_sql("PRAGMA synchronous=off")
    head.get_metadata().create_all(database)
END
# Outside uWSGI, it takes OVN's events only if it is told how many workers it has.
export OS_NEUTRON_CONFIG_DIR="$PWD" OS_NEUTRON_CONFIG_FILES=neutron.conf ASGI_WORKERS=1
exec python3 -m lab.hosted.api_process neutron "$1"
