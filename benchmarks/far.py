"""A long way between the controller and the cloud: relays that hold every byte back for half a round trip each way."""

import asyncio
import contextlib
import threading
import time


class Distance:
    def __init__(self) -> None:
        self.round_trip = 0.0
        self.sent = 0  # bytes, from the controller
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def port_for(self, port: int, addresses: list[str], own: int) -> int:
        """The port `own`, which on each of these addresses now leads to `port`."""

        async def relay(near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
            await asyncio.sleep(self.round_trip)  # TCP's handshake
            far_in, far_out = await asyncio.open_connection(near_out.get_extra_info("sockname")[0], port)
            await asyncio.gather(self._carry(near_in, far_out, True), self._carry(far_in, near_out, False))
            near_out.close()
            far_out.close()

        asyncio.run_coroutine_threadsafe(asyncio.start_server(relay, addresses, own), self._loop).result()
        return own

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, is_outward: bool) -> None:
        under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def take() -> None:
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    self.sent += len(data) if is_outward else 0
                    under_way.put_nowait((time.monotonic() + self.round_trip / 2, data))
            under_way.put_nowait((0, b""))

        taking = asyncio.create_task(take())
        with contextlib.suppress(OSError):
            while (piece := await under_way.get())[1]:
                await asyncio.sleep(piece[0] - time.monotonic())
                sink.write(piece[1])
            sink.write_eof()
        await taking
