"""What `up` and the live commands can meet while they work."""

from novapool.rules.model import Rule

API = Rule(
    "api",
    "error",
    "`up` waits for the pods and reads Nova back, which takes both APIs.",
    "What was applied is saved. Run `pulumi up` again when the API answers.",
)
POD_FAILING = Rule(
    "pod-failing",
    "warning",
    "A container of a new pod has failed, and may yet start.",
    "See what the container says.",
)
ROLLOUT = Rule(
    "rollout",
    "error",
    "No further pod became ready within `timeouts.rollout`.",
    "Correct or revert the change, or mark a broken host `maintenance: true`.",
)
NOT_APPLIED = Rule(
    "not-applied",
    "error",
    "A green `up` means that the cluster agrees with the fleet file.",
    "Run `pulumi up --refresh`, without `--target`.",
)
CHANGE_WITHDRAWN = Rule(
    "change-withdrawn",
    "warning",
    "A pod that is made again must not get a change that no canary has passed.",
    "The next `up` applies the fleet file again.",
)
OUT_OF_TIME = Rule(
    "out-of-time",
    "error",
    "A job that is killed at its time limit would leave the stack locked.",
    "Run `pulumi up` again, which goes on from here.",
)
API_FAILED = Rule(
    "api-failed",
    "error",
    "The work on hosts stops where an API refuses or stays away.",
    "Remove the cause, then run the command again.",
)
INTERRUPTED = Rule(
    "interrupted",
    "error",
    "The work on hosts can be stopped at any point.",
    "Run the command again to resume.",
)
HOST_BUSY = Rule(
    "host-busy",
    "error",
    "A server with a task can be neither moved nor left behind.",
    "Try again later. `openstack server set --state` clears a task that is stuck.",
)
DISABLED_BY_OTHERS = Rule(
    "disabled-by-others",
    "warning",
    "`drain --undo` undoes only what novapool did.",
    "Enable it with `openstack compute service set`.",
)
MIGRATION_NOTE = Rule(
    "migration-note",
    "warning",
    "A guest has moved on a path whose verdict has a note.",
    "Check the guest.",
)
MIGRATION_REFUSED = Rule(
    "migration-refused",
    "error",
    "The scheduler has filters that no verdict covers.",
    "`novapool drain --to` names other hosts.",
)
MIGRATION_SLOW = Rule(
    "migration-slow",
    "error",
    "novapool aborts no migration by itself.",
    "It goes on. Wait, or use `openstack server migration abort` or `force complete`.",
)
MIGRATION_FAILED = Rule(
    "migration-failed",
    "error",
    "Nova's ERROR does not tell whether the guest runs, or where.",
    "See `virsh list` on both hosts.",
)
HOST_SKIPPED = Rule(
    "host-skipped",
    "error",
    "Dead hosts and those in maintenance keep their pods. `rollout` also leaves out busy ones.",
    "Run the rollout again later.",
)
CANARY_SKIPPED = Rule(
    "canary-skipped", "error", "No other host may go before the canary.", "Name another canary."
)
ROLLOUT_REFUSED = Rule(
    "rollout-refused",
    "error",
    "A rollout does not start if a later host is sure to fail.",
    "Leave them out with `--exclude`, and roll them without `--drain`.",
)
GUESTS_LOST = Rule(
    "guests-lost",
    "error",
    "Guests must outlive their libvirt pod.",
    "Unless their owners stopped them, start them, and go on only with `--drain`.",
)
CAMPAIGN_UNFINISHED = Rule(
    "campaign-unfinished",
    "error",
    "A fleet keeps the record of one campaign, so that no host is patched twice or forgotten.",
    "Run `novapool maintain` with that selection to finish it, or pass `--restart` to give it up.",
)
WINDOW_OVER = Rule(
    "window-over",
    "info",
    "No host begins after the time that `--until` names.",
    "Run the same command in the next window.",
)
COMMAND_FAILED = Rule(
    "command-failed",
    "error",
    "A host whose maintenance has failed must take no guest.",
    "Remove the cause, and run `novapool maintain` again, which repeats the command on this host.",
)
HOST_NOT_BACK = Rule(
    "host-not-back",
    "error",
    "A host is enabled only once it has rebooted, and its pods and Nova are up.",
    "Look at the host, and run `novapool maintain` again. If your command reboots no host, pass "
    "`--no-reboot`.",
)
HOST_LOST_FLAG = Rule(
    "host-lost-flag",
    "error",
    "Guests that have a flag cannot move to a host whose patch has taken it away.",
    "Undo the patch, or first take the flag from the guests. Then run `novapool maintain` again, "
    "in the second case with `--accept host-lost-flag`.",
)
HOST_ALIVE = Rule(
    "host-alive",
    "error",
    "Two copies of a guest would write to the same disks.",
    "Use `novapool drain`. If it has just been powered off, wait a minute for both to notice.",
)
NODE_NOT_ADDED = Rule(
    "node-not-added",
    "warning",
    "`discover` adds no Node whose name is unfit or taken.",
    "Add the host yourself, with `node:`.",
)
NOTHING_SELECTED = Rule(
    "nothing-selected",
    "warning",
    "`discover` adds only the Nodes that the selector matches.",
    "Give it the labels that the compute Nodes have.",
)
HOST_UNSELECTED = Rule(
    "host-unselected",
    "warning",
    "`discover` removes no host.",
    "Label their Nodes, or remove the hosts.",
)
NO_KVM = Rule(
    "no-kvm",
    "warning",
    "Without KVM, libvirt describes an emulator and not the host.",
    "Enable virtualisation in their firmware and load the kvm module.",
)
NOVA_UNREAD = Rule(
    "nova-unread",
    "warning",
    "Only Nova knows its own names for the hosts.",
    "If it knows these hosts already, run this again before `up`: it may call them "
    "otherwise than their Nodes.",
)
SERVICE_UNLISTED = Rule(
    "service-unlisted",
    "info",
    "Nova can send guests to hosts that no verdict covers.",
    "Add them, unless they belong to another fleet.",
)
CPU_MAP_UNREAD = Rule(
    "cpu-map-unread",
    "error",
    "`discover --cpu-map` copies from a running libvirt pod.",
    "Run it again when one answers.",
)
