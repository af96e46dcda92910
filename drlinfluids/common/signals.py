"""Deferral of Ctrl-C and SIGTERM until a checkpoint can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts(message: str) -> Iterator[threading.Event]:
    """Defer the first SIGINT or SIGTERM to the end of the block. A second signal interrupts immediately.

    Args:
        message: The message of the KeyboardInterrupt that is raised at the end of the block.

    Yields:
        An event that the first signal sets. The block should then save a checkpoint and finish.

    Raises:
        KeyboardInterrupt: If a signal was received.
    """
    interrupt_event = threading.Event()

    def handle_signal(*_: object) -> None:
        if interrupt_event.is_set():
            raise KeyboardInterrupt
        interrupt_event.set()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # Only the main thread can set signal handlers.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[signal_number] = signal.signal(signal_number, handle_signal)
    try:
        yield interrupt_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    if interrupt_event.is_set():
        raise KeyboardInterrupt(message)
