// What a guest prints when it fails, and what it prints when it has got past that.
import type {LogLine} from '../../../model/log-lines.js'
import type {Reason} from '../../catalogue.js'

/** A kernel starts. It runs no bootstrap again, so that one's failure outlasts a reboot. */
const BOOTS = /Linux version \d/
const FIRMWARE_GOES_ON = /BdsDxe: starting Boot|GNU GRUB|EFI stub:|Booting from (Hard Disk|ROM)|systemd\[1\]/
const USERSPACE = / login:|Reached target .*([Mm]ulti-[Uu]ser|Basic System)|Cloud-init v\. .* running/
const KUBEADM_STARTS = /\[preflight\] Running pre-flight checks/
const JOINED =
  /This node has joined the cluster|control-plane has initialized successfully|\[talos\].*machine is running and ready/
const LEASED =
  /DHCPACK|DHCPv4 address \d|bound to \d|lease of \d\S* obtained|: leased \d|new lease, address=|ci-info: \| +(?!lo )\S+ +\| +True +\| +\d+\.|\[talos\].*assigned address.*"(?!127\.)\d+\./
const KUBEADM_INITS = /\[init\] Using Kubernetes version/
const KUBEADM_FAILS =
  /error execution phase |error: error execution|\[ERROR [\w./-]+\]:|kubeadm: (command )?not found/

interface Sign {
  readonly reason: Reason
  readonly fails: RegExp
  /** A later line that shows the failure to be past. */
  readonly overcome: readonly RegExp[]
  /** It can also end a guest that has joined. */
  readonly isFatal?: true
  /** The guest tries again and again, so only the time since its start tells whether it is stuck. */
  readonly isRetried?: true
}

const SIGNS = [
  {
    reason: 'NoBootableDisk',
    fails:
      /No bootable (device|option)|Boot failed: (not a bootable disk|could not read the boot disk)|UEFI Interactive Shell|grub rescue>/,
    overcome: [BOOTS, FIRMWARE_GOES_ON, USERSPACE],
    isFatal: true,
  },
  {reason: 'KernelPanic', fails: /Kernel panic - not syncing/, overcome: [BOOTS, USERSPACE], isFatal: true},
  {
    reason: 'GuestDiskFull',
    fails: /no space left on device/i,
    overcome: [BOOTS, KUBEADM_STARTS, /resized.*filesystem|resized: +\/dev/],
    isFatal: true,
  },
  {
    // A container that outgrows its own limit says `Memory cgroup out of memory`.
    reason: 'GuestOutOfMemory',
    fails: /Out of memory: Kill(ed)? process|Out of memory and no killable/,
    overcome: [BOOTS, KUBEADM_STARTS],
    isFatal: true,
  },
  {
    reason: 'IgnitionFailed',
    fails:
      /Ignition (has )?failed|ignition\[\d+\]: .*(CRITICAL|failed to (fetch|acquire) config)|Failed to start .*Ignition/,
    overcome: [BOOTS, /Ignition finished successfully|Ignition: ran on/],
  },
  {
    reason: 'EmergencyShell',
    fails:
      /(You are in|Entering) emergency mode|Dropping to a shell|Started .*Emergency Shell|Press Enter for (emergency shell|maintenance)/,
    overcome: [BOOTS, USERSPACE],
    isFatal: true,
  },
  {
    reason: 'NoDHCPLease',
    fails:
      /No DHCPOFFERS received|NoDHCPLeaseError|udhcpc: no lease|dhcpcd.*: timed out|dhcp4 \(\S+\): (request timed out|state changed no lease)|\[talos\].*(DHCP )?request\/renew failed|Route info failed/,
    overcome: [BOOTS],
    isRetried: true,
  },
  {
    reason: 'IgnitionWaiting',
    fails: /ignition\[\d+\]: .*GET (error|result: (Internal Server Error|Service Unavailable|Bad Gateway))/,
    overcome: [BOOTS, /GET result: OK|Ignition finished successfully|Ignition: ran on/],
    isRetried: true,
  },
  {reason: 'KubeadmJoinFailed', fails: KUBEADM_FAILS, overcome: [KUBEADM_STARTS]},
  {
    reason: 'TalosFailed',
    fails:
      /\[talos\].*(error running phase|sequence: failed|failed to (load|acquire|validate) (the )?(machine )?config|entering maintenance service|failed to sign API server CSR)/,
    overcome: [
      BOOTS,
      /\[talos\].*(boot sequence: done|leaving maintenance service|machine config loaded successfully)/,
    ],
    isRetried: true,
  },
  {
    reason: 'CloudInitFailed',
    fails:
      /Failed to run module scripts[-_]user|Failed loading yaml blob|Unhandled non-multipart|Used fallback datasource|No instance datasource found|\[(ERROR|CRITICAL)\]: .*(failed stage|cloud-config)|failed run of stage/,
    overcome: [KUBEADM_STARTS],
  },
] as const satisfies readonly Sign[]

export interface GuestFailure extends Pick<Sign, 'isFatal' | 'isRetried'> {
  readonly reason: (typeof SIGNS)[number]['reason'] | 'KubeadmInitFailed'
  /** The last few that tell of it, oldest first. */
  readonly lines: readonly LogLine[]
}

const MOST_LINES = 4
/** Every sign lies near the start of its line, and a guest must not be able to make the search slow. */
const SEARCHED_CHARACTERS = 400

/** The failures that nothing later in a console has overcome. */
export function failuresIn(log: readonly LogLine[]): GuestFailure[] {
  const texts = log.map(({text}) => text.slice(0, SEARCHED_CHARACTERS))
  const lastOf = (...patterns: readonly RegExp[]): number =>
    texts.findLastIndex((text) => patterns.some((pattern) => pattern.test(text)))
  const joinedAt = lastOf(JOINED)
  return SIGNS.flatMap((sign): GuestFailure | [] => {
    const {reason, fails, overcome} = sign
    const {isFatal, isRetried}: Sign = sign
    if (lastOf(fails) < 0 || (joinedAt >= 0 && !isFatal)) return []
    // One interface with a lease is enough, whichever came first.
    if (reason === 'NoDHCPLease' && lastOf(LEASED, /\[preflight\] Reading configuration/) > lastOf(BOOTS))
      return []
    const start = Math.max(joinedAt, lastOf(...overcome))
    const lines = log.filter((_, at) => at > start && fails.test(texts[at] ?? '')).slice(-MOST_LINES)
    const isInit = reason === 'KubeadmJoinFailed' && lastOf(KUBEADM_INITS, /phase wait-control-plane/) >= 0
    return lines.length > 0 ? {reason: isInit ? 'KubeadmInitFailed' : reason, lines, isFatal, isRetried} : []
  })
}
