"""An SFTP server on 127.0.0.1, over this machine's files."""

import asyncio
import threading

import asyncssh

USER, PASSWORD = "tester", "dummy-password"


class Server:
    refused = None  # a part of the path of folders that cannot be listed

    def __enter__(self):
        server = self

        class Login(asyncssh.SSHServer):
            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                return (username, password) == (USER, PASSWORD)

        class Files(asyncssh.SFTPServer):
            async def scandir(self, path):
                if server.refused and server.refused in path.decode():
                    raise asyncssh.SFTPPermissionDenied("Permission denied")
                async for name in super().scandir(path):
                    yield name

        async def listen():
            key = asyncssh.generate_private_key("ssh-ed25519")
            return await asyncssh.listen(
                "127.0.0.1", 0, server_factory=Login, sftp_factory=Files, server_host_keys=[key]
            )

        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(listen())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        login = {"username": USER, "password": PASSWORD, "look_for_keys": False, "allow_agent": False}
        self.options = {"port": self._listener.get_port(), **login}
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._listener.close)
