"""The settings of `serve`, checked and with their defaults resolved."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from blockhost._errors import ConfigError
from blockhost._secret_files import decode_text
from blockhost.host.settings import FileSettings, HostSettings
from blockhost.model.config_file import ConfigFile
from blockhost.model.keyed import StoreSettings
from blockhost.model.policy import TOKEN_KINDS, Policy
from blockhost.server.addresses import Address
from blockhost.supervisor.scheduling.settings import PoolSettings

if TYPE_CHECKING:
    from blockhost.server.http_settings import HttpSettings

_RATE_NAMES = (*TOKEN_KINDS, "flat")


@dataclass(frozen=True)
class Config:
    paths: tuple[str, ...]
    file: ConfigFile
    env_dir: Path | None
    listen: tuple[Address, ...]
    admin_listen: Address | None
    http: "HttpSettings | None"
    socket_mode: int
    max_connection_age: float | None
    token_file: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    allow_unauthenticated: bool
    workers: int
    max_workers: int
    worker_idle_seconds: float
    worker_memory: int | None
    isolation: str
    exclusive: tuple[str, ...]
    kill_grace: float
    drain_seconds: float
    import_timeout: float
    max_runs: int
    max_request_size: int
    max_request_memory: int
    max_output_size: int
    require_approval: bool
    token_rates: dict[str, dict[str, float]]
    files: FileSettings
    store: StoreSettings
    reload: bool
    strict: bool
    eager: bool
    exit_with_stdin: bool
    log_level: int
    secrets_in_variables: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.max_workers < self.workers:
            raise ConfigError(
                f"--max-workers {self.max_workers} is below --workers {self.workers}",
                "raise the one or lower the other",
            )
        if self.max_request_memory < 2 * self.max_request_size:
            raise ConfigError(
                f"--max-request-memory ({self.max_request_memory:,} bytes) must be at least twice "
                f"--max-request-size ({self.max_request_size:,} bytes)",
                "raise the one or lower the other",
            )
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ConfigError(
                "TLS needs a certificate and its key", "give --tls-cert and --tls-key"
            )
        if self.tls_client_ca and not self.tls_cert:
            raise ConfigError("--tls-client-ca needs TLS", "add --tls-cert and --tls-key")
        if self.admin_listen and self.admin_listen.path:
            raise ConfigError("--admin-listen takes a TCP address", "such as 127.0.0.1:9090")
        for name, spec in self.file.callers.items():
            if spec.certificate and not self.tls_client_ca:
                raise ConfigError(
                    f'caller "{name}" is known by its certificate, but the host asks for none',
                    "add --tls-client-ca, with --tls-cert and --tls-key",
                )
        if not (self.authenticates or self.allow_unauthenticated):
            for address in (*self.listen, *([self.http.listen] if self.http else [])):
                if not address.is_local():
                    raise ConfigError(
                        f"anyone who can reach {address} could run blocks with your credentials",
                        "add --token-file or --tls-client-ca, or --allow-unauthenticated if "
                        "something else guards the port",
                    )

    @property
    def authenticates(self) -> bool:
        """Whether a stranger who reaches a TCP address is turned away."""
        return bool(self.token_file or self.tls_client_ca or self.file.callers)

    def host_settings(self) -> HostSettings:
        pool = PoolSettings(
            workers=self.workers,
            max_workers=self.max_workers,
            all_exclusive=self.isolation == "exclusive",
            idle_seconds=self.worker_idle_seconds,
            kill_grace=self.kill_grace,
            import_timeout=self.import_timeout,
            memory=self.worker_memory,
            secrets_in_variables=self.secrets_in_variables,
        )
        policy = Policy(self.max_output_size, self.require_approval, self.token_rates)
        return HostSettings(
            self.max_runs,
            self.max_request_size,
            self.max_request_memory,
            self.exclusive,
            pool,
            policy,
            self.file.limits,
            self.files,
            self.store,
            self.token_file,
            tuple(self.file.callers.values()),
        )


def read_token_rates(path: Path | None) -> dict[str, dict[str, float]]:
    if path is None:
        return {}
    hint = 'it holds credits per million tokens: {"MODEL": {"input": 150, "output": 600}}'
    try:
        rates = json.loads(decode_text(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read token rates from {path}: {error}", hint) from None
    if not isinstance(rates, dict) or not all(isinstance(row, dict) for row in rates.values()):
        raise ConfigError(f"{path} is not an object of models", hint)
    for model, row in rates.items():
        for name, rate in row.items():
            if name not in _RATE_NAMES:
                known = ", ".join(_RATE_NAMES)
                raise ConfigError(f'{path}: "{model}" has an unknown rate "{name}"', f"use {known}")
            if type(rate) not in (int, float) or not 0 <= rate < math.inf:
                raise ConfigError(f'{path}: "{name}" of "{model}" is not a number from 0 up', hint)
    return rates
