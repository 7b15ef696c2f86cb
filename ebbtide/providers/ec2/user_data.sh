#!/bin/sh
# Shutdown terminates the instance, so every way out of here, and out of the agent, ends in one.
trap 'shutdown -h now || poweroff' EXIT
set -e
mkdir -p @FOLDER@
folder=$(mktemp -d @FOLDER@/agent.XXXXXX)
cd "$folder"

cat > boot.json <<'END'
@BOOT@
END

cat > fetch.py <<'END'
import hashlib, json, sys, time, urllib.request

boot = json.load(open("boot.json"))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
deadline = time.monotonic() + (boot["abandon_after"] or float("inf"))
while time.monotonic() < deadline:
    try:
        agent = opener.open(boot["gateway"] + "/agent/v1/agent.pyz", timeout=10).read()
        if hashlib.sha256(agent).hexdigest() == boot["agent_sha256"]:
            with open("agent.pyz", "wb") as file:
                file.write(agent)
            sys.exit()
        print("the gateway serves another agent than the worker's; are they the same release?", flush=True)
    except Exception as error:
        print("cannot fetch the agent:", repr(error), flush=True)
    time.sleep(2)
sys.exit("giving up after abandon_after")
END

cat > run.sh <<'END'
cd "$(dirname "$0")"
export HOME="${HOME:-/root}"
{ { [ -s agent.pyz ] || python3 fetch.py; } && python3 -I agent.pyz boot.json; } 2>&1 | tee -a agent.log
shutdown -h now || poweroff
END

# As a service, the agent is stopped before the network and what its jobs use, so it can report a shutdown.
# It also comes back after a reboot, which user data does not, if only to end the instance.
cat > ebbtide-agent.service <<END
[Unit]
Wants=network-online.target
After=network-online.target remote-fs.target docker.service
[Service]
ExecStart=/bin/sh $folder/run.sh
StandardOutput=journal+console
OOMPolicy=continue
TasksMax=infinity
[Install]
WantedBy=multi-user.target
END
if systemctl enable "$folder/ebbtide-agent.service" &&
  systemctl show --property=LoadState ebbtide-agent.service | grep -qx LoadState=loaded; then
  systemctl start --no-block ebbtide-agent.service
else
  nohup sh "$folder/run.sh" < /dev/null > /dev/null 2>&1 &
fi
trap - EXIT
