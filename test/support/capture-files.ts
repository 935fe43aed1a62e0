import {existsSync, readdirSync, readFileSync} from 'node:fs'
import {join, resolve} from 'node:path'
import {JSON_SCHEMA, loadAll} from 'js-yaml'
import {ROOT} from './upstream.js'

const SHARED = resolve(ROOT, '../shared')
const FOLDER = join(SHARED, 'captures')
/** An installation of the providers, with no cluster in it. */
const NOT_A_FLEET = 'other/clusterctl-init'

export type CaptureRole = 'management' | 'infra' | 'workload'

const FILES: Record<CaptureRole, string[]> = {
  management: ['management.yaml', 'staged.yaml'],
  infra: ['infra.yaml'],
  workload: ['workload.yaml', 'staged-workload.yaml'],
}

export interface CaptureAbout {
  cause: string
  recordedAt: string
}

export interface CaptureCase extends CaptureAbout {
  lastedMinutes: number
  namespace: string
  subject: string
  exits: number[]
  says?: string[]
  neverSays?: string[]
}

export interface Capture {
  /** Such as `kubevirt/host-down`. */
  name: string
  folder: string
  /** A capture has either a case, with the right verdict, or only an `about`. */
  case?: CaptureCase
  about?: CaptureAbout
  /** Whole paths. `infra` is empty where the management cluster runs the VMs. */
  files: Record<CaptureRole, string[]>
}

/** For `describe.skipIf`. Where `../shared` exists, missing captures fail instead of skipping. */
export const capturesMissing = !existsSync(SHARED)

const subfolders = (folder: string) =>
  readdirSync(folder, {withFileTypes: true})
    .filter((entry) => entry.isDirectory())
    .map((entry) => entry.name)

function readCapture(name: string): Capture {
  const folder = join(FOLDER, name)
  const existing = (files: string[]) => files.map((file) => join(folder, file)).filter(existsSync)
  const label = existsSync(join(folder, 'case.json')) ? 'case' : 'about'
  return {
    name,
    folder,
    [label]: JSON.parse(readFileSync(join(folder, `${label}.json`), 'utf8')),
    files: {
      management: existing(FILES.management),
      infra: existing(FILES.infra),
      workload: existing(FILES.workload),
    },
  }
}

export const CAPTURES: Capture[] = capturesMissing
  ? []
  : subfolders(FOLDER)
      .flatMap((group) => subfolders(join(FOLDER, group)).map((name) => `${group}/${name}`))
      .filter((name) => name !== NOT_A_FLEET)
      .sort()
      .map(readCapture)

export function captureNamed(name: string): Capture {
  const capture = CAPTURES.find((each) => each.name === name)
  if (!capture) throw new Error(`There is no capture ${name}`)
  return capture
}

/** The objects as recorded, read anew on each call. Times stay text. */
export function objectsOf(capture: Capture, role: CaptureRole): any[] {
  return capture.files[role]
    .flatMap((file) => loadAll(readFileSync(file, 'utf8'), null, {schema: JSON_SCHEMA}))
    .filter(Boolean)
    .flatMap((document: any) => document.items ?? [document])
}
