"""What lies between a driver and its host in one scenario, and what happens there meanwhile."""

from contextlib import ExitStack

from tests.clients.network import NAME
from tests.support.relay import Relay


class Scene(ExitStack):
    """Chooses the address for a scenario, and carries out the actions of its `when`."""

    def __init__(self, scenario, stage, scripted, network, folder):
        super().__init__()
        self._scenario, self._stage, self._network, self._folder = scenario, stage, network, folder
        self._host = scenario.get("host", "main")
        self._when = dict(scenario.get("when", {}))
        self._tunnels = network.proxy.tunnels
        self._relay = None
        self.request_keys = {}
        if scenario.get("network") == "replicas":
            self.address = network.replicas()
        else:
            self.address = (scripted if "script" in scenario else stage.host(self._host)).address
        if "relay" in scenario:
            self._relay = self.enter_context(Relay(self.address, **scenario["relay"]))
            self.address = self._relay.address
        self.names = {"port": self.address.rpartition(":")[2], "proxy": network.proxy.url}
        if "network" in scenario:
            self.request_keys["dns"] = network.publish(scenario["network"] == "replicas")
            self.address = f"dns:///{NAME}:{self.names['port']}"

    def react(self, event):
        actions = self._when.pop(event["event"], [])
        for action in [actions] if isinstance(actions, str) else actions:
            self._act(action)

    def check(self):
        if self._relay:
            assert not self._relay.cuts_left, "the relay did not cut as often as it should"
        if "proxied" in self._scenario:
            assert (self._network.proxy.tunnels > self._tunnels) == self._scenario["proxied"]

    def _act(self, action):
        match action:
            case "open_gate":
                (self._folder / "gate").touch()
            case "signal":
                (self._folder / "signal").touch()
            case "check_paused":
                assert not (self._folder / "finished").exists(), "the block outran its reader"
            case "stop_host":
                self._stage.stop_host(self._host)
            case "drain_host":
                self.callback(self._stage.drain_host(self._host).stop, timeout=10)
            case "restart_host":
                # The relay holds new connections meanwhile, so a slow start costs no client its
                # time for resuming, and none reaches whoever gets the old host's port.
                with self._relay.holding():
                    self._relay.target = self._stage.restart_host(self._host).address
            case "cut" | "freeze" | "vanish":
                getattr(self._relay, action)()
            case _:
                raise ValueError(f"unknown action {action}")
