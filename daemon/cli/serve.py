"""`fundusd serve`"""

from typing import Annotated

from typer import Option

from daemon.cli.options import Config, DatabaseUrl, DataDir


def serve(
    port: Annotated[int | None, Option(help="The DICOM port.", show_default="11112")] = None,
    http_port: Annotated[int | None, Option(help="The web port.", show_default="8112")] = None,
    destination: Annotated[
        list[str] | None, Option(metavar="AE@HOST:PORT", help="Where reports go; may be repeated.")
    ] = None,
    host: Annotated[str | None, Option(help="The address to take DICOM on.", show_default="127.0.0.1")] = None,
    allow: Annotated[list[str] | None, Option(metavar="AE@ADDRESS", help="An allowed sender; may be repeated.")] = None,
    ae_title: Annotated[str | None, Option(help="Our AE title.", show_default="FUNDUSD")] = None,
    device: Annotated[
        list[str] | None, Option(help="cpu, cuda:0, ...; may be repeated.", show_default="every GPU, or else the CPU")
    ] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    config: Config = None,
) -> None:
    """Receive images, analyse them, and send reports back."""
    from daemon.settings import load_settings

    settings = load_settings(
        config,
        port=port,
        http_port=http_port,
        destinations=destination,
        host=host,
        allowed_senders=allow,
        ae_title=ae_title,
        devices=device,
        data_dir=data_dir,
        database_url=database_url,
    )

    from daemon import service
    from daemon.workers.tasks import Toolkit

    service.serve(settings, Toolkit())
