"""`--reload`: when the executor is replaced, and when it waits for its code to be mended."""

from jobyard_cli.dev.banner import say
from jobyard_cli.dev.service import Service
from jobyard_cli.dev.sources import Sources


class Reloader:
    def __init__(self, sources: Sources, executor: Service) -> None:
        self.sources, self.executor = sources, executor
        self.leaving: list[Service] = []
        """Executors from before a reload. As in a deploy, they finish their jobs and take no more."""
        self._awaits_save = False

    def stop_if_outdated(self) -> bool:
        """Returns whether the code has changed, so that the executor is to be started again."""
        for service in [each for each in self.leaving if not each.running]:
            service.kill()
            self.leaving.remove(service)
        if changed := self.sources.take_changes():
            others = f" and {len(changed) - 1} more" if changed[1:] else ""
            say(f"{changed[0]}{others} changed; restarting the executor")
            self._awaits_save = False
            self.leaving.append(self.executor.hand_over())
        return bool(changed)

    def awaits_save(self) -> bool:
        """An executor whose code is broken is not started again until the code changes."""
        if not self._awaits_save and self.executor.has_raised:
            self._awaits_save = True
            say("The executor ended with the error above. It starts again when you save a Python file.")
        return self._awaits_save
