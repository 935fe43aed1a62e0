// A ClusterClass's inline patches, as far as they can be carried out without Go's templates.
import type {FieldPath} from '../../model/fields.js'
import {isRecord} from '../../model/object.js'
import {readAsKubectl} from '../../model/yaml/kubectl.js'
import {UnreadableYaml, upTo} from '../../model/yaml/load.js'
import {EACH, Field, type Patched} from './field.js'

/** What a template is used for: a patch's selector names it. */
export type Use = 'infrastructureCluster' | 'controlPlane' | {readonly workerClass: string}

/** A variable's value, by a name such as `disk.size`. Nothing, where it is not known. */
export type Variables = (name: string) => Field | undefined

const PLACEHOLDER = /\{\{-?\s*\.([\w.]+)\s*-?\}\}/g
const CONDITION = /^\s*\{\{-?\s*(?:if\s+\.([\w.]+)\s*-?\}\}\s*true\s*\{\{-?\s*end|\.([\w.]+))\s*-?\}\}\s*$/
const MOST_BYTES = 2 ** 20

function isEnabled(condition: Field, variables: Variables): boolean | undefined {
  if (!condition.isSet) return true
  const [, tested, printed] = CONDITION.exec(condition.text ?? '') ?? []
  const variable = variables(tested ?? printed ?? '')
  if (!variable) return undefined
  const {value, keys, items} = variable
  if (printed) return `${value}` === 'true'
  return typeof value === 'object' ? keys.length + items.length > 0 : Boolean(value)
}

function selects(selector: Field, template: Field, use: Use): boolean {
  const matches = selector.at('matchResources')
  if (selector.at('kind').text !== template.of.resource.kind) return false
  if (typeof use === 'string') return matches.at(use).value === true
  return matches.all('machineDeploymentClass.names.*').some(({text = ''}) => {
    const [start = '', end] = text.split('*')
    return end === undefined
      ? text === use.workerClass
      : use.workerClass.startsWith(start) && use.workerClass.endsWith(end)
  })
}

/** Nothing, where the value takes more than filling in variables. */
function sourceOfValue(patch: Field, variables: Variables): {value: unknown; by: Field} | undefined {
  const [name, template] = ['variable', 'template'].map((from) => patch.at('valueFrom', from).text)
  if (!name && !template) return {value: patch.at('value').value, by: patch}
  const variable = name ? variables(name) : undefined
  if (!template) return variable?.isSet ? {value: variable.value, by: variable} : undefined
  let by = patch
  const filled = template.replace(PLACEHOLDER, (whole, inner: string) => {
    const used = variables(inner)
    if (!used || typeof used.value === 'object') return whole
    if (whole === template.trim()) by = used
    return String(used.value)
  })
  try {
    return filled.includes('{{') ? undefined : {value: readAsKubectl(filled, upTo(MOST_BYTES))[0], by}
  } catch (error) {
    if (error instanceof UnreadableYaml) return undefined
    throw error
  }
}

/** A copy after one operation of RFC 6902, or nothing where the path leads nowhere. */
function patched(holder: unknown, [step = '', ...rest]: FieldPath, op: string, value: unknown): unknown {
  if (typeof holder !== 'object' || holder === null) return undefined
  const isThere = Object.hasOwn(holder, step)
  const inner = rest.length > 0 && isThere ? patched(Reflect.get(holder, step), rest, op, value) : undefined
  if (rest.length > 0 && inner === undefined) return undefined
  const put = rest.length > 0 ? [inner] : op === 'remove' ? [] : [value]
  if (Array.isArray(holder))
    return holder.toSpliced(Number(step), rest.length === 0 && op === 'add' ? 0 : 1, ...put)
  const others = Object.entries(isRecord(holder) ? holder : {}).filter(([name]) => name !== step)
  return Object.fromEntries([...others, ...put.map((one) => [step, one])])
}

/** A template as Cluster API would clone it for one use in one cluster. */
export function withPatches(template: Field, clusterClass: Field, use: Use, variables: Variables): Field {
  let {value} = template
  const written: Patched[] = []
  for (const patch of clusterClass.all('spec.patches.*')) {
    const isOn = isEnabled(patch.at('enabledIf'), variables)
    if (isOn === false) continue
    if (patch.at('external').isSet) written.push({path: ['spec'], by: patch, isUndecided: true})
    const operations = patch
      .all('definitions.*')
      .filter((definition) => selects(definition.at('selector'), template, use))
      .flatMap((definition) => definition.all('jsonPatches.*'))
    for (const operation of operations) {
      const steps = (operation.at('path').text ?? '/spec').split('/').slice(1)
      const names = steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'))
      const {length} = new Field(template.of, {}, value).at(...names.slice(0, -1)).items
      const path = names.map((name) => (name === '-' ? length : name))
      const source = isOn ? sourceOfValue(operation, variables) : undefined
      const next = source && patched(value, path, operation.at('op').text ?? '', source.value)
      value = next ?? value
      written.push(
        source && next
          ? {path, by: source.by, isUndecided: false}
          : {path: names.map((name) => (name === '-' ? EACH : name)), by: operation, isUndecided: true},
      )
    }
  }
  return new Field(template.of, {...template.lineage, patched: written}, value)
}
