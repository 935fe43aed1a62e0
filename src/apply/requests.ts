import {randomUUID} from 'node:crypto'
import yaml from 'js-yaml'
import type {Call} from '../kube/client.js'
import {metadataOnly} from '../kube/paths.js'
import {type AnyObject, keyOf} from '../model/object.js'
import {KUBECTL_SCHEMA} from '../model/yaml/schema.js'
import type {Context} from './context.js'
import {sendWithoutRefusedNulls} from './nulls.js'
import type {ResolvedManifest} from './targets.js'

/** The server reads an apply body as YAML, which refuses or folds these unless they are escaped. */
const UNFIT_FOR_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g

type Subject = Pick<ResolvedManifest, 'resource' | 'object'>

type Sender = Pick<Context, 'client' | 'fieldManager' | 'signal'>

export interface ApplyOptions {
  readonly dryRun: boolean
  readonly force: boolean
  /** The object that was judged. One that has since taken its name is left alone. */
  readonly uid?: string
  /** Spares the server sending back a large object that nobody reads. */
  readonly wantsMetadataOnly?: boolean
}

export function hasLargeInteger(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'bigint'
  for (const key in value) if (hasLargeInteger((value as Record<string, unknown>)[key])) return true
  return false
}

/** JSON in which large integers keep every digit. */
function toBody(value: unknown): string {
  let text: string
  if (hasLargeInteger(value)) {
    const mark = randomUUID()
    text = JSON.stringify(value, (_, field) => (typeof field === 'bigint' ? mark + field : field))
    text = text.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1')
  } else text = JSON.stringify(value)
  return text.replace(
    UNFIT_FOR_YAML,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

/** Large integers become their digits as text, which can be compared and printed. */
export function printable<T extends object>(value: T): T {
  return JSON.parse(JSON.stringify(value, (_, field) => (typeof field === 'bigint' ? String(field) : field)))
}

function patchCall(
  {signal}: Sender,
  {object}: Subject,
  body: unknown,
  {query, headers}: Pick<Call, 'query' | 'headers'>,
): Call {
  return {verb: 'patch', method: 'PATCH', key: keyOf(object), query, headers, body: toBody(body), signal}
}

function applyCall(context: Sender, target: Subject, options: ApplyOptions): Call {
  const {dryRun, force, uid, wantsMetadataOnly} = options
  const {object} = target
  return patchCall(context, target, uid ? {...object, metadata: {...object.metadata, uid}} : object, {
    query: {
      fieldManager: context.fieldManager,
      dryRun: dryRun ? 'All' : undefined,
      force: force || undefined,
      // An apply always refuses unknown fields. Validation would only parse the body again, for keys that occur twice.
      fieldValidation: 'Ignore',
    },
    headers: {
      'content-type': 'application/apply-patch+yaml',
      accept: wantsMetadataOnly ? metadataOnly('PartialObjectMetadata') : 'application/json',
    },
  })
}

export function serverSideApply(context: Sender, target: Subject, options: ApplyOptions): Promise<AnyObject> {
  return sendWithoutRefusedNulls(target.object, (object) =>
    context.client.callForObject(target.resource, applyCall(context, {...target, object}, options)),
  )
}

export function jsonPatch(
  context: Context,
  target: Subject,
  operations: readonly object[],
  dryRun: boolean,
): Promise<AnyObject> {
  return context.client.callForObject(
    target.resource,
    patchCall(context, target, operations, {
      query: {fieldManager: context.fieldManager, dryRun: dryRun ? 'All' : undefined},
      headers: {'content-type': 'application/json-patch+json'},
    }),
  )
}

/** The live object and its dry run with every digit, since `JSON.parse` could round two integers to one. */
export async function readExactly(
  context: Context,
  target: Subject,
  options: ApplyOptions,
): Promise<AnyObject[]> {
  const send = (call: Call): Promise<string> => context.client.call(target.resource, call)
  const texts = await Promise.all([
    send({verb: 'get', key: keyOf(target.object), signal: context.signal}),
    sendWithoutRefusedNulls(target.object, (object) =>
      send(applyCall(context, {...target, object}, options)),
    ),
  ])
  return texts.map((text) => printable(yaml.load(text, {schema: KUBECTL_SCHEMA}) as AnyObject))
}
