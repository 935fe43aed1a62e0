// What the name of a field says about its value.
import {SECRET_NAME} from './secret-text.js'

export const SECRET_FIELD = new RegExp(`(?:${SECRET_NAME}|tokens|\\.key)$`, 'i')
export const PASSWORD_FIELD = /pass(?:word|wd|phrase)$/i
/** A flag whose value is the next argument. */
export const SECRET_FLAG = new RegExp(`^--?[\\w.-]{0,32}(?:${SECRET_NAME})$`, 'i')
/** Annotations in which tools keep a copy of the whole object. */
export const COPY_ANNOTATION = /last-applied|\/(?:original|applied)$/
/** What a controller writes for people to read. */
export const REPORT_FIELD = /(?:message|error|^note|^reason|^description)s?$/i

const SECRET_VARIABLE = new RegExp(`${SECRET_NAME}|secret|credential|(?:_key|auth|authorization)s?$`, 'i')
const ABOUT_A_SECRET = /(?:name|namespace|ref|file|path|dir|url|ttl|enabled)s?$/i

/** People name variables more freely than an API names fields: `registryCredentialsProd`, `DB_PASSWORD_2`. */
export function isSecretVariable(name: string): boolean {
  return SECRET_VARIABLE.test(name) && !ABOUT_A_SECRET.test(name)
}

/** What a bootstrap configuration puts into user data word for word, in whichever kind it is embedded. */
export const BOOTSTRAP_FIELDS: ReadonlySet<string> = new Set([
  'preKubeadmCommands',
  'postKubeadmCommands',
  'bootCommands',
  'additionalConfig',
  'strategicPatches',
])

/** The kinds of these groups become user data, and each provider has its own names for the secrets in them. */
export const BOOTSTRAP_API = /^(?:bootstrap|controlplane)\.cluster\.x-k8s\.io\//

const HARMLESS_FIELDS = [
  // References and versions.
  'apiVersion apiGroup kind name namespace uid fieldPath resourceVersion dataSecretName clusterName machine',
  'version kubernetesVersion talosVersion imageRepository imageTag imagePullPolicy',
  // Status, and the way of a rollout.
  'type status failureReason severity phase selector conditionType polarity maxSurge maxUnavailable after rolloutAfter',
  'time timestamp lastTransitionTime lastUpdateTime timeAdded retryPeriod minHealthyPeriod',
  'nodeDrainTimeout nodeDeletionTimeout nodeVolumeDetachTimeout timeoutForControlPlane timeout ttl expires',
  // Files, disks and users, without their content.
  'format generateType path owner permissions encoding device filesystem label tableType partition mounts',
  'hostPath mountPath pathType dataDir directory certificatesDir caCertPath criSocket groups shell sudo homeDir',
  'caFile certFile keyFile caCertHashes sshAuthorizedKeys',
  // Addresses.
  'host controlPlaneEndpoint apiServerEndpoint advertiseAddress endpoints servers certSANs',
  'dnsDomain podSubnet serviceSubnet',
  // Choices among fixed words.
  'op variable operator effect source skipPhases ignorePreflightErrors usages cni encryptionAlgorithm',
  // Flags of the kubelet and the control plane.
  'cloud-provider provider-id node-ip node-labels register-with-taints max-pods cgroup-driver feature-gates v',
  'eviction-hard kube-reserved system-reserved bind-address authorization-mode profiling runtime-config',
  'enable-admission-plugins disable-admission-plugins tls-cipher-suites tls-min-version',
  'audit-log-path audit-log-maxage audit-log-maxbackup audit-log-maxsize audit-policy-file',
]
const HARMLESS: ReadonlySet<string> = new Set(HARMLESS_FIELDS.flatMap((line) => line.split(' ')))
/** Elsewhere, a `key` may be a private one. */
const NAMES_A_KEY: ReadonlySet<string> = new Set(['secret', 'secretRef', 'taints', 'matchExpressions'])

/** Whether a bootstrap or control-plane kind may show the text of this field. */
export function isHarmless(name: string, parent: string): boolean {
  return name === 'key' ? NAMES_A_KEY.has(parent) : HARMLESS.has(name)
}
