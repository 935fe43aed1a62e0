// `kubectl capk apply` beside `kubectl apply --server-side`, whole processes, on one real API server.
import {readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {setTimeout as sleep} from 'node:timers/promises'
import {componentsOf} from '../src/apply/input/config-maps.js'
import {Faults} from '../src/apply/input/faults.js'
import {Substitution} from '../src/apply/input/substitution.js'
import {
  capk,
  kubectl,
  parseObjects,
  Running,
  startClusters,
  upstreamMissing,
  upstreamPath,
} from '../test/support/index.js'
import {costOf, interleaved, median, report, timed} from './measure.js'

const OBJECTS = 500
const ROUNDS = 9
const PROVIDER_ROUNDS = 3
/** A server goes on working after a CRD is written, which must not cost the next rival. */
const SETTLING_MS = 1200
const PAIRS = {
  CAPK: ['capk-v0.10.5', 'capk-v0.11.2'],
  'Cluster API': ['cluster-api-v1.13.5', 'cluster-api-v1.14.0'],
  OpenShift: ['openshift-4.20-core-configmap', 'openshift-4.21-core-configmap-zstd'],
}

async function succeeding(run: ReturnType<typeof capk>) {
  const {code, stdout, stderr} = await run
  if (code !== 0) throw new Error(`Exit ${code}: ${stderr}${stdout}`)
}

function compare(what: string, times: {ours: number; theirs: number}) {
  const {ours, theirs} = times
  report(what, `${ours.toFixed(0)} ms, kubectl ${theirs.toFixed(0)} ms: ${(ours / theirs).toFixed(2)}×`)
}

async function configMaps() {
  const {cluster, folder, stop} = await startClusters({cluster: {}})
  try {
    const file = join(folder, 'maps.yaml')
    const map = (at: number) =>
      `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-${at}\ndata:\n  index: "${at}"\n  text: ${'x'.repeat(100)}\n`
    writeFileSync(file, Array.from({length: OBJECTS}, (_, at) => map(at)).join('---\n'))
    const namespaces = Array.from({length: ROUNDS + 1}, (_, round) => [
      `ours-${round}`,
      `theirs-${round}`,
    ]).flat()
    await cluster.apply(namespaces.map((name) => ({apiVersion: 'v1', kind: 'Namespace', metadata: {name}})))
    // This account is not audited, since the log would slow the server.
    const lines = {
      ours: (round: number) => ['capk', 'apply', '-f', file, '-n', `ours-${round}`, '--set-name', 'bench'],
      theirs: (round: number) => ['apply', '--server-side', '-f', file, '-n', `theirs-${round}`],
    }
    const rivals = {
      ours: (round: number) => succeeding(kubectl(lines.ours(round), {kubeconfig: cluster.admin})),
      theirs: (round: number) => succeeding(kubectl(lines.theirs(round), {kubeconfig: cluster.admin})),
    }
    const cost = (rival: keyof typeof lines) =>
      costOf([cluster], [() => new Running('kubectl', lines[rival](ROUNDS), {kubeconfig: cluster.product})])
    // Counting also warms kubectl's discovery cache.
    for (const what of ['first', 'repeated'])
      report(`Cost of a ${what} apply`, `${await cost('ours')}; kubectl ${await cost('theirs')}`)
    compare(`First apply of ${OBJECTS} ConfigMaps`, await interleaved(ROUNDS, rivals))
    compare(`Repeated apply of ${OBJECTS} ConfigMaps`, await interleaved(ROUNDS, rivals))
  } finally {
    await stop()
  }
}

/** kubectl can neither unpack nor substitute, so it is handed a release with both done. */
async function plainRelease(text: string, isConfigMap: boolean): Promise<string> {
  const faults = new Faults()
  const source = isConfigMap ? (await componentsOf(parseObjects(text)[0], faults))! : {name: 'release', text}
  return new Substitution(new Map(), faults).fill(source).text
}

/** Installs, upgrades and repeats on two new servers, and gives each rival's times. */
async function lifeOf(name: string, releases: string[], isOursFirst: boolean) {
  const options = {crds: ['upstream/cert-manager' as const]}
  const world = await startClusters({ours: options, theirs: options})
  try {
    const isConfigMap = name === 'OpenShift'
    const plain = join(world.folder, 'plain.yaml')
    await world.theirs.apply({apiVersion: 'v1', kind: 'Namespace', metadata: {name: 'openshift-cluster-api'}})
    const times = {ours: [] as number[], theirs: [] as number[]}
    for (const release of [...releases, releases.at(-1)]) {
      const file = upstreamPath('providers', `${release}.yaml`)
      const text = readFileSync(file, 'utf8')
      writeFileSync(plain, await plainRelease(text, isConfigMap))
      if (isConfigMap) await world.ours.apply(text)
      const source = isConfigMap
        ? ['--from-configmap', 'cluster-api', '-n', 'openshift-cluster-api']
        : ['-f', file]
      const rivals = {
        ours: () => capk(['apply', ...source, '--prune'], {kubeconfig: world.ours.admin}),
        theirs: () => kubectl(['apply', '--server-side', '-f', plain], {kubeconfig: world.theirs.admin}),
      }
      for (const rival of isOursFirst ? (['ours', 'theirs'] as const) : (['theirs', 'ours'] as const)) {
        await sleep(SETTLING_MS)
        times[rival].push(await timed(() => succeeding(rivals[rival]())))
      }
    }
    return times
  } finally {
    await world.stop()
  }
}

async function provider(name: string, releases: string[]) {
  const lives: Awaited<ReturnType<typeof lifeOf>>[] = []
  for (let round = 0; round < PROVIDER_ROUNDS; round++)
    lives.push(await lifeOf(name, releases, round % 2 === 0))
  for (const [at, step] of ['install', 'upgrade', 'repeat'].entries()) {
    const of = (rival: keyof (typeof lives)[number]) => median(lives.map((life) => life[rival][at]!))
    compare(`${name}: ${step}`, {ours: of('ours'), theirs: of('theirs')})
  }
}

export default async function () {
  await configMaps()
  if (upstreamMissing) report('Real providers', 'skipped: their manifests are not here')
  else for (const [name, releases] of Object.entries(PAIRS)) await provider(name, releases)
}
