import {isRecord} from './object.js'

/** Whether parsed JSON is what the code that reads it takes it for. */
export type Shape = (value: unknown) => boolean

export const text: Shape = (value) => typeof value === 'string'
export const number: Shape = (value) => typeof value === 'number'
export const flag: Shape = (value) => typeof value === 'boolean'
export const time: Shape = (value) => typeof value === 'string' && !Number.isNaN(Date.parse(value))

/** Missing or null. */
export function maybe(shape: Shape): Shape {
  return (value) => value === undefined || value === null || shape(value)
}

export function listOf(shape: Shape): Shape {
  return (value) => Array.isArray(value) && value.every(shape)
}

export function mapOf(shape: Shape): Shape {
  return (value) => isRecord(value) && Object.values(value).every(shape)
}

/** A map with the `required` fields, and perhaps the `optional` ones. Other fields may hold anything. */
export function shaped(
  required: Readonly<Record<string, Shape>>,
  optional: Readonly<Record<string, Shape>> = {},
): Shape {
  const [always, ifGiven] = [Object.entries(required), Object.entries(optional)]
  return (value) =>
    isRecord(value) &&
    always.every(([name, shape]) => shape(value[name])) &&
    ifGiven.every(([name, shape]) => value[name] === undefined || shape(value[name]))
}
