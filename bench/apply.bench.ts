// `kubectl capk apply` beside `kubectl apply --server-side`, whole processes, on one real API server.
import {execFileSync} from 'node:child_process'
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
  type TestCluster,
  upstreamMissing,
  upstreamPath,
} from '../test/support/index.js'
import {costOf, interleaved, median, report, timed} from './measure.js'

const OBJECTS = 500
const ROUNDS = 9
const PROVIDER_ROUNDS = 5
/** A server goes on working after a CRD is written, which must not cost the next rival. */
const SETTLING_MS = 1200
const TICK_MS = 1000 / Number(execFileSync('getconf', ['CLK_TCK'], {encoding: 'utf8'}))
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

function serverCpuMs({server}: TestCluster): number {
  const fields = readFileSync(`/proc/${server.pid}/stat`, 'utf8').split(') ')[1]!.split(' ')
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS
}

/** A command's time, and the server's processor time meanwhile. */
async function costOn(cluster: TestCluster, command: () => ReturnType<typeof capk>) {
  const before = serverCpuMs(cluster)
  const ms = await timed(() => succeeding(command()))
  return {ms, serverMs: serverCpuMs(cluster) - before}
}

type Cost = Awaited<ReturnType<typeof costOn>>

/** Installs, upgrades and repeats on two new servers, and gives each rival's costs. */
async function lifeOf(name: string, releases: string[], isOursFirst: boolean) {
  const options = {crds: ['upstream/cert-manager' as const]}
  const world = await startClusters({ours: options, theirs: options})
  try {
    const isConfigMap = name === 'OpenShift'
    const plain = join(world.folder, 'plain.yaml')
    await world.theirs.apply({apiVersion: 'v1', kind: 'Namespace', metadata: {name: 'openshift-cluster-api'}})
    const costs = {ours: [] as Cost[], theirs: [] as Cost[]}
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
        costs[rival].push(await costOn(world[rival], rivals[rival]))
      }
    }
    return costs
  } finally {
    await world.stop()
  }
}

async function provider(name: string, releases: string[]) {
  const lives: Awaited<ReturnType<typeof lifeOf>>[] = []
  for (let round = 0; round < PROVIDER_ROUNDS; round++)
    lives.push(await lifeOf(name, releases, round % 2 === 0))
  for (const [at, step] of ['install', 'upgrade', 'repeat'].entries()) {
    const medians = (what: keyof Cost) => ({
      ours: median(lives.map(({ours}) => ours[at]![what])),
      theirs: median(lives.map(({theirs}) => theirs[at]![what])),
    })
    compare(`${name}: ${step}`, medians('ms'))
    if (step !== 'repeat') compare("  the server's processor time", medians('serverMs'))
  }
}

export default async function () {
  await configMaps()
  if (upstreamMissing) report('Real providers', 'skipped: their manifests are not here')
  else for (const [name, releases] of Object.entries(PAIRS)) await provider(name, releases)
}
